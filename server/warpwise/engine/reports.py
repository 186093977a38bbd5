"""What the use cases give back."""

from collections.abc import Mapping
from dataclasses import dataclass

from warpwise.domain.device import Device
from warpwise.domain.errors import WarpwiseError
from warpwise.domain.forecast import Forecast
from warpwise.domain.launch import Dim3, Size
from warpwise.domain.measurement import Measurement


@dataclass(frozen=True)
class KernelOutline:
    position: int
    """Names the kernel to the other use cases, for as long as the request stays the same."""
    name: str
    path: str
    line: int
    lines: tuple[int, int]
    """The first and the last. For a kernel that is defined in a header, both are its first launch's."""
    body_byte: int
    """Just after the opening brace."""
    launch_lines: tuple[int, ...]
    fingerprint: str = ""
    """The same after an edit of this file that cannot change the kernel's forecast."""
    anchors: tuple[int, ...] = ()
    """The first line of each part of the file that is in the fingerprint."""


@dataclass(frozen=True)
class Outline:
    kernels: tuple[KernelOutline, ...]
    error: WarpwiseError | None
    """A syntax error that may hide other kernels."""
    headers: tuple[str, ...] = ()
    linked_names: tuple[str, ...] = ()
    """A file that has none of these words cannot launch the kernels, nor give them a size."""
    lacks_index: bool = False
    """Launches in other files are left out until the workspace has been indexed."""
    half_typed: tuple[str, ...] = ()
    """The files whose unsaved text has syntax errors that the saved one lacks. These may hide a launch or a size."""


@dataclass(frozen=True)
class PastMeasurement:
    measurement: Measurement
    at: float
    """Unix time."""
    is_current: bool
    """Taken with the code, the launch and the compiler as they are now."""


@dataclass(frozen=True)
class LaunchReport:
    """One launch of a kernel at one size."""

    instance: str
    """The kernel's name with its template arguments."""
    site_line: int | None
    size: Size
    values: Mapping[str, tuple[str, str]]
    """Each name that the launch depends on: its value, and where that came from."""
    grid: Dim3
    block: Dim3
    shared_bytes: int
    registers: int
    spill_bytes: int
    forecast: Forecast
    history: tuple[PastMeasurement, ...]
    """Newest first, across edits."""
    ordinal: int
    """Among the kernel's workloads."""
    site_path: str
    flags: tuple[tuple[str, str], ...]
    """Those that it was compiled with, each with where it came from."""

    @property
    def measured(self) -> Measurement | None:
        return next((past.measurement for past in self.history if past.is_current), None)


@dataclass(frozen=True)
class KernelReport:
    launches: tuple[LaunchReport, ...]
    techniques_uri: str
    """Of the page that has a heading for each technique."""


@dataclass(frozen=True)
class ListedLine:
    text: str
    path: str | None
    line: int | None


@dataclass(frozen=True)
class Listings:
    instance: str
    ptx: tuple[ListedLine, ...]
    sass: tuple[ListedLine, ...] | None
    sass_problem: str | None


@dataclass(frozen=True)
class Benchmark:
    instance: str
    site_line: int | None
    size: Size
    measurement: Measurement | None
    error: WarpwiseError | None
    """Why there is no measurement, or why it could not be stored."""


@dataclass(frozen=True)
class CalibrationReport:
    device: Device
    launches: int
    error_before: float
    error_after: float
    """Median relative errors on the probes' launches."""
    path: str


@dataclass(frozen=True)
class TrainingSummary:
    corpus_launches: int
    own_launches: int
    corpus_error: float
    own_error: float | None
    """Median relative errors, each kernel scored by a fit that left it out."""
    skipped: tuple[str, ...]
    path: str


@dataclass(frozen=True)
class Checkup:
    part: str
    found: str
    remedy: str | None
    is_required: bool = False
