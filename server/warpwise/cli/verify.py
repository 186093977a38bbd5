"""`warpwise verify`."""

from argparse import Namespace

from warpwise.cli.kernels import LIMIT_S, for_each_kernel, request_for, target_device
from warpwise.cli.output import DONE, FAILED, UNDECIDED, print_json, say
from warpwise.engine import jobs
from warpwise.engine.reports import KernelOutline
from warpwise.workers.worker import Worker

_STATUSES = {"equivalent": DONE, "different": FAILED, "undecided": UNDECIDED}


def verify(arguments: Namespace) -> int:
    device = target_device(arguments)
    original, candidate = (request_for(path, device, arguments) for path in (arguments.file, arguments.candidate))
    with Worker("verification") as worker:

        def check(kernel: KernelOutline) -> int:
            given = (original, kernel.position, candidate, arguments.allow_lower_precision)
            verdict = worker.call(jobs.verify, *given, limit_s=LIMIT_S * max(len(kernel.launch_lines), 1))
            if arguments.json:
                print_json(
                    kernel=kernel.name,
                    verdict=verdict.outcome,
                    executor=verdict.executor,
                    reason=verdict.reason,
                    numerics=verdict.numerics,
                    assumes=verdict.assumes,
                )
            else:
                numerics = f" ({verdict.numerics})" if verdict.outcome == "equivalent" else ""
                say(f"{kernel.name}: {verdict.outcome}{numerics}\n  {verdict.reason}")
                for assumption in verdict.assumes:
                    say(f"  It assumes that {assumption}.")
            return _STATUSES[verdict.outcome]

        return for_each_kernel(worker, original, arguments, check)
