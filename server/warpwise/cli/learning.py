"""`warpwise calibrate` and `warpwise train`."""

from argparse import Namespace
from dataclasses import asdict

from warpwise.cli.kernels import gpu_choice
from warpwise.cli.output import DONE, print_json, remark, say
from warpwise.cli.progress import progress_bar
from warpwise.engine import jobs
from warpwise.workers.worker import Worker


def calibrate(arguments: Namespace) -> int:
    with Worker("calibration") as worker, progress_bar("Timing the probes", arguments.progress) as report:
        result = worker.call(jobs.calibrate, gpu_choice(arguments), report)
    if arguments.json:
        print_json(**asdict(result) | {"device": result.device.key})
    else:
        errors = f"{result.error_before:.0%} by its specification and {result.error_after:.0%} after the fit"
        say(f"Fitted {result.device.name} to {result.launches} launches. The median error on those is {errors}.")
        say(f"Wrote {result.path}")
    return DONE


def train(arguments: Namespace) -> int:
    with Worker("training") as worker, progress_bar("Training") as report:
        result = worker.call(jobs.train, report)
    if arguments.json:
        print_json(**asdict(result))
        return DONE
    for reason in result.skipped:
        remark(f"warpwise: left out {reason}")
    own = "" if result.own_error is None else f", and {result.own_error:.1%} on yours"
    say(f"Trained on {result.corpus_launches} launches of the corpus and {result.own_launches} of yours.")
    say(f"With each kernel left out of its fit, the median error is {result.corpus_error:.1%} on the corpus{own}.")
    say(f"Wrote {result.path}")
    return DONE
