"""`warpwise calibrate` and `warpwise train`."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict

from warpwise.cli.kernels import gpu_choice
from warpwise.cli.output import DONE, print_json, remark, say
from warpwise.cli.progress import progress_bar
from warpwise.domain.errors import InputError
from warpwise.engine import jobs, model_jobs
from warpwise.engine.model_reports import TuningReport
from warpwise.model.choice import required_model
from warpwise.workers.worker import Worker

_PAIRS, _EPOCHS = 200, 2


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
    if arguments.language_model:
        return _train_language_model(arguments)
    if (arguments.model, arguments.pairs, arguments.epochs) != (None, None, None):
        raise InputError("--model, --pairs and --epochs go with --language-model")
    with Worker("training") as worker, progress_bar("Training", arguments.progress) as report:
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


def _train_language_model(arguments: Namespace) -> int:
    if arguments.pairs == 0:
        raise InputError("--pairs must be over 0; `--epochs 0` calibrates without training")
    epochs = _EPOCHS if arguments.epochs is None else arguments.epochs
    name = required_model(arguments.model)
    try:
        with Worker("training") as worker, progress_bar("Training", arguments.progress) as report:
            result = worker.call(model_jobs.train, name, arguments.pairs or _PAIRS, epochs, report)
    except KeyboardInterrupt:
        remark("The same command goes on from here.")
        raise
    if arguments.json:
        print_json(**asdict(result))
    else:
        say("\n".join(_tuning_lines(result)))
    return DONE


def _tuning_lines(result: TuningReport) -> Iterator[str]:
    judged = f"On {result.left_out_pairs} pairs of left-out families the log loss is {result.loss_before:.2f}"
    if result.loss_after is None:
        yield f"The model was calibrated, and not trained. {judged}."
    else:
        losses = f"The loss went from {result.first_loss:.2f} to {result.last_loss:.2f}."
        yield f"Trained on {result.training_pairs} pairs ({result.trained_on}). {losses}"
        yield f"{judged} as it was, and {result.loss_after:.2f} with the new adapter."
        yield "The new adapter is in use." if result.adopted else "The new adapter is no better, and was discarded."
    yield f"{result.own_pairs} of the pairs were from your own measurements."
    if result.weight:
        yield f"Searches now blend its forecasts in with a weight of {result.weight:g}."
    else:
        yield "These pairs do not show that it adds to the numeric forecaster, so searches give it no weight."
    yield f"Wrote {result.path}"
