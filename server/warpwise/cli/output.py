"""Exit statuses, JSON lines and error messages."""

import json
import sys
from pathlib import Path

from warpwise.domain.errors import InputError, StepLimitError, WarpwiseError

DONE, FAILED, BAD_INPUT, UNDECIDED = 0, 1, 2, 3
_WORST_FIRST = (BAD_INPUT, FAILED, UNDECIDED, DONE)


def worst(*statuses: int) -> int:
    return min(statuses, key=_WORST_FIRST.index, default=DONE)


def print_json(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def printable(text: str) -> str:
    """A file's control characters must not drive the terminal."""
    return "".join(each if each.isprintable() or each in "\n\t" else "\N{REPLACEMENT CHARACTER}" for each in text)


def from_here(path: str) -> str:
    """From the working directory if it is inside, which is also how `patch` wants it."""
    return str(Path(path).relative_to(Path.cwd())) if Path(path).is_relative_to(Path.cwd()) else path


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def remark(text: str) -> None:
    """On standard error, so that standard output stays a diff or JSON."""
    print(printable(text), file=sys.stderr, flush=True)


def done(as_json: bool, message: str, **fields: object) -> int:
    """A command's one result. Returns the exit status."""
    if as_json:
        print_json(**fields)
    else:
        say(message)
    return DONE


def report_error(error: WarpwiseError, as_json: bool, kernel: str | None = None, **fields: object) -> int:
    """Returns the exit status."""
    if as_json:
        print_json(kernel=kernel, **fields, error=str(error))
    remark(f"warpwise: {error}" + (f" (kernel {kernel})" if kernel and kernel not in error.message else ""))
    return BAD_INPUT if isinstance(error, InputError | StepLimitError) else FAILED
