"""The commands and options that concern the language model."""

from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

from warpwise.cli import values

Options = Callable[[ArgumentParser], None]
AddCommand = Callable[..., ArgumentParser]
_ANY_MODEL = "a GGUF file, a name from `model list`, or http://HOST:PORT/v1#NAME"


def add_model_choice(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--model", metavar="MODEL", help=f"{_ANY_MODEL} (default: the one in use, if any)")
    add("--no-model", action="store_true", help="try only the mechanical rewrites")


def add_model_commands(
    command: AddCommand, json: Options, progress: Options, two_files: Options, kernel_options: Options
) -> None:
    command("status", "model:status", "say which model is in use, and what a download would fetch", json)
    command("list", "model:list_models", "list the models", json)
    download = command("download", "model:download", "fetch a model", json, progress)
    download.add_argument("name", nargs="?", metavar="NAME", help="default: the best for this machine's memory")
    use = command("use", "model:use", "choose the model for every later search", json)
    use.add_argument("name", metavar="MODEL", help=f"{_ANY_MODEL}; or none, or auto for the best that is downloaded")
    command("remove", "model:remove", "delete a downloaded model", json).add_argument("name", metavar="NAME")
    command("compare", "compare:compare", "forecast a speedup from the text too", two_files, kernel_options, _model)


def add_training_options(parser: ArgumentParser, progress: Options) -> None:
    add = parser.add_argument
    add("--language-model", action="store_true", help="fine-tune the language model's forecasts instead")
    _model(parser)
    add("--pairs", type=values.count, metavar="N", help="with it, train on at most this many pairs (default: 200)")
    add("--epochs", type=values.count, metavar="N", help="with it; 0 only calibrates the model (default: 2)")
    progress(parser)


def add_teaching_commands(command: AddCommand, json: Options, progress: Options, kernel_options: Options) -> None:
    summary = "have a larger model optimise your kernels, and keep its verified steps"
    add = command("teach", "teaching:teach", summary, kernel_options, _model, progress).add_argument
    add("file", type=Path, metavar="DIR", help="or one file")
    add("--steps", type=values.count, default=4, metavar="N", help="tried on each kernel (default: 4)")
    add("--budget", type=values.seconds, default=1800, metavar="SECONDS", help="for each kernel (default: 1800)")
    add("--seed", type=int, default=0, metavar="N")
    for name, does in (
        ("export", "write the steps that are your own"),
        ("import", "add the steps of an exported file"),
    ):
        command(name, f"teaching:{name}_graph", does, json).add_argument("file", type=Path, metavar="FILE")


def _model(parser: ArgumentParser) -> None:
    parser.add_argument("--model", metavar="MODEL", help=f"{_ANY_MODEL} (default: the one in use)")
