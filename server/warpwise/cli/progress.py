"""A progress bar on standard error, shown only on a terminal, or progress as lines for a program."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from warpwise.cli.output import print_json, printable


@contextmanager
def progress_bar(title: str, as_json: bool = False) -> Iterator[Callable[[str, float], None]]:
    """Gives a function that takes a message and the fraction done."""
    if as_json:
        # The cache drops a line that would repeat the last.
        show = lru_cache(maxsize=1)(lambda message, fraction: print_json(progress=fraction, message=message))
        yield lambda message, fraction: show(message, round(fraction, 3))
        return
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[message]}", markup=False),
    )
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(printable(title), total=1, message="")
        yield lambda message, fraction: bar.update(task, completed=fraction, message=printable(message))
