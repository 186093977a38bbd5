"""What a technique is given, and what it gives back."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from warpwise.domain.launch import Launch
from warpwise.source.file import SourceFile
from warpwise.source.kernels import Kernel
from warpwise.workload.workload import Workload


@dataclass(frozen=True, eq=False)
class Subject:
    source: SourceFile
    kernel: Kernel
    workloads: tuple[Workload, ...]
    has_unseen_launches: bool = False
    """Another file uses the kernel in a way that gave no workload, so its launch must keep its shape."""

    def launches(self) -> Iterator[tuple[Workload, Launch]]:
        """Of every workload, at each of its sizes."""
        for workload in self.workloads:
            yield from ((workload, launch) for size in workload.sizes if (launch := workload.launch(size)))


@dataclass(frozen=True)
class Rewrite:
    text: str
    """The whole new file."""
    summary: str
    """One sentence: what was done."""
    assumes: tuple[str, ...] = ()
    """What the new code needs and the old did not."""
    changes_launch: bool = False
    limits: tuple[str, ...] = ()
    """Those of `assumes` that bound a size, where a grid now reaches the device's limit sooner."""
    why: str = ""
    """One sentence: what held the kernel back."""
    other_texts: Mapping[str, str] = field(default_factory=dict)
    """The other files that change, whole, by path."""
