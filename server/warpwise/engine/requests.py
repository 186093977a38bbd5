"""What a front end asks for."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from warpwise.domain.device import Device

DEFAULT_DEVICE = "h200"


@dataclass(frozen=True)
class Request:
    """One text of one file, and how to build and run its kernels."""

    path: str
    text: str
    device: Device
    defines: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    spec_path: str | None = None
    settings: Mapping[str, int | float] = field(default_factory=dict)
    workspace: str | None = None
    """The folder of the project that the file may belong to."""
    revision: int = 0
    """Requests that are equal share their work, so this changes whenever a header or a spec may have."""
    buffers: Mapping[str, str] = field(default_factory=dict)
    """The texts of other files, by path, where they differ from the disk's."""
    waits_for_index: bool = True
    """An editor turns this off and runs `loading.index_workspace` in the background. Until that is done, a kernel that
    is launched in its own file is analysed without its other launches. Any other kernel waits all the same."""
