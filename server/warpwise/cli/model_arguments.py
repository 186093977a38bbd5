"""The commands and options that concern the language model."""

from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

Options = Callable[[ArgumentParser], None]
AddCommand = Callable[..., ArgumentParser]


def add_model_choice(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--model", type=Path, metavar="GGUF", help="default: the downloaded model, if there is one")
    add("--no-model", action="store_true", help="try only the mechanical rewrites")


def add_model_commands(
    command: AddCommand, json: Options, progress: Options, two_files: Options, kernel_options: Options
) -> None:
    command("status", "model:status", "say whether the default model is here, and its size", json)
    command("download", "model:download", "fetch the default model", json, progress)


def add_training_options(parser: ArgumentParser, progress: Options) -> None:
    pass


def add_teaching_commands(command: AddCommand, json: Options, progress: Options, kernel_options: Options) -> None:
    pass
