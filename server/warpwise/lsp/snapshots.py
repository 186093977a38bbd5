"""One version of an open document, and what has been worked out of it so far."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from warpwise.domain.errors import WarpwiseError
from warpwise.domain.verdict import Fault
from warpwise.engine.ports import SerialFunction
from warpwise.engine.reports import KernelOutline, KernelReport, LaunchReport, Outline
from warpwise.engine.requests import Request
from warpwise.lsp.text import Text
from warpwise.source.text import identity

KernelKey = tuple[str, int]
"""A kernel's name and its place among its namesakes, which name it across edits."""
Wanted = Callable[[KernelOutline], bool]


class HalfTypedError(WarpwiseError):
    """Stands for a forecast that is only a guess, because the host code is being typed."""


@dataclass
class Result:
    report: KernelReport | WarpwiseError
    faults: tuple[Fault, ...] | None = None
    """None until it has been checked."""
    applies: dict[str, bool] = field(default_factory=dict)
    """For each technique that has been tried on it."""
    has_old_lines: bool = False
    """The kernel has moved, and sentences in the report may name the lines that it had before."""


@dataclass(frozen=True)
class LastGood:
    """A kernel's latest forecast, and the lines to show it on."""

    launch: LaunchReport
    lens_line: int
    hint_line: int


@dataclass
class Snapshot:
    uri: str
    version: int
    text: Text
    request: Request
    is_unsaved: bool
    """Its text is not that of the file on disk."""
    is_being_typed: bool
    """It has been edited since it was opened or saved."""
    choices: dict[KernelKey, int] = field(default_factory=dict)
    """The ordinal of the launch that the user picked."""
    outline: Outline | None = None
    results: dict[int, Result] = field(default_factory=dict)
    stale: dict[KernelKey, LastGood] = field(default_factory=dict)
    """For the kernels that had a forecast, and have none in this version."""
    serial_functions: tuple[SerialFunction, ...] | None = None
    """Once a code action has asked for them."""

    @property
    def kernels(self) -> tuple[KernelOutline, ...]:
        """Its own, and those of its headers that it launches."""
        return self.outline.kernels if self.outline else ()

    @cached_property
    def identity(self) -> str:
        return identity(self.request.path)

    def is_at(self, path: str | None) -> bool:
        return path is not None and (path == self.request.path or identity(path) == self.identity)

    def is_half_typed(self, path: str | None) -> bool:
        paths = self.outline.half_typed if self.outline else ()
        return path is not None and identity(path) in map(identity, paths)

    def defines(self, kernel: KernelOutline) -> bool:
        return self.is_at(kernel.path)

    def key_of(self, kernel: KernelOutline) -> KernelKey:
        return kernel.name, sum(each.name == kernel.name and each.position < kernel.position for each in self.kernels)

    def report_of(self, kernel: KernelOutline) -> KernelReport | WarpwiseError | None:
        result = self.results.get(kernel.position)
        return result.report if result else None

    def has_reports(self, wanted: Wanted) -> bool:
        return self.outline is not None and all(each.position in self.results for each in self.kernels if wanted(each))

    def shown_launch(self, kernel: KernelOutline) -> LaunchReport | None:
        """The one that the user picked, else the one that takes longest."""
        report, choice = self.report_of(kernel), self.choices.get(self.key_of(kernel))
        if not isinstance(report, KernelReport):
            return None
        return max(report.launches, key=lambda launch: (launch.ordinal == choice, launch.forecast.time_us))

    def hint_line(self, kernel: KernelOutline) -> int:
        """The signature's last line. A kernel from a header has its hint at its first launch."""
        if not self.defines(kernel):
            return kernel.lines[0]
        brace = self.text.at_byte(kernel.body_byte)
        starts_line = self.text.line_range(brace.line + 1).start.character + 1 == brace.character
        return brace.line if starts_line and brace.line >= kernel.line else brace.line + 1

    def target(self, kernel: KernelOutline) -> dict[str, object]:
        """As commands and our own requests name a kernel."""
        return {"uri": self.uri, "kernel": kernel.name, "line": self.name_line(kernel)}

    def name_line(self, kernel: KernelOutline) -> int:
        return kernel.line if self.defines(kernel) else kernel.lines[0]

    def may_include(self, path: str) -> bool:
        """By name alone, since one file can be reached by many paths."""
        name = Path(path).name
        included = self.outline is not None and any(Path(each).name == name for each in self.outline.headers)
        return included or name in self.text.text

    def may_use(self, other: "Snapshot") -> bool:
        """Whether the other may be a header of this one, its includer, or a file that launches its kernels."""
        if self.outline is None:
            # What links it to other files is not known yet, and it is being worked out anyway.
            return True
        is_related = self.may_include(other.request.path) or other.may_include(self.request.path)
        return is_related or any(name in other.text.text for name in self.outline.linked_names)
