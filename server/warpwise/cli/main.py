"""The `warpwise` command."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from warpwise.cli.arguments import build_parser
from warpwise.cli.output import FAILED, report_error
from warpwise.domain.errors import WarpwiseError

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A diff must give back the file's own bytes, whatever the locale.
            stream.reconfigure(encoding="utf-8", errors="surrogateescape", newline="")
    arguments = build_parser().parse_args(argv)
    module, _, function = arguments.run.partition(":")
    try:
        # Only the chosen command's module is loaded, which keeps each command's start short.
        status: int = getattr(import_module(f"warpwise.cli.{module}"), function)(arguments)
        sys.stdout.flush()
    except WarpwiseError as error:
        return report_error(error, getattr(arguments, "json", False))
    except KeyboardInterrupt:
        print("warpwise: cancelled", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    return status
