"""A rewrite as a unified diff that `patch` takes."""

import difflib
import io
import sys

from rich.console import Console
from rich.text import Text

from warpwise.cli.output import printable

_STYLES = (("+++", "bold"), ("---", "bold"), ("@@", "cyan"), ("+", "green"), ("-", "red"), ("", ""))


def unified_diff(before: str, after: str, path: str) -> str:
    old, new = (io.StringIO(text, newline="\n").readlines() for text in (before, after))
    lines = difflib.unified_diff(old, new, path, path)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def new_file_diff(text: str, path: str) -> str:
    return "--- /dev/null\n" + unified_diff("", text, path).partition("\n")[2]


def print_diff(diff: str) -> None:
    console = Console(highlight=False, soft_wrap=True)
    if not console.is_terminal:
        sys.stdout.write(diff)
        return
    for line in diff.removesuffix("\n").split("\n"):
        style = next(style for start, style in _STYLES if line.startswith(start))
        console.print(Text(printable(line.rstrip("\r")), style))
