"""`warpwise doctor`."""

from argparse import Namespace

from warpwise.cli.kernels import LIMIT_S, gpu_choice
from warpwise.cli.output import DONE, FAILED, print_json
from warpwise.cli.tables import print_table
from warpwise.engine import jobs
from warpwise.workers.worker import Worker


def doctor(arguments: Namespace) -> int:
    """Fails only for a part that forecasts and rewrites cannot do without."""
    with Worker("doctor") as worker:
        checkups = worker.call(jobs.check_up, gpu_choice(arguments), limit_s=LIMIT_S)
    if arguments.json:
        for each in checkups:
            print_json(part=each.part, ok=each.remedy is None, found=each.found, remedy=each.remedy)
    else:
        rows = []
        for each in checkups:
            mark = "ok" if each.remedy is None else "--"
            rows.append((each.part, mark, ": ".join(filter(None, (each.found, each.remedy)))))
        print_table(rows)
    return FAILED if any(each.is_required and each.remedy for each in checkups) else DONE
