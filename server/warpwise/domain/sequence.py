"""What the host queues on the device in one go: launches, fills, copies, and the temporaries between them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

from warpwise.domain.launch import Buffer, Launch, Scalar

MAX_OPERATIONS = 20_000


@dataclass(frozen=True)
class Clear:
    """`cudaMemset`. It starts at the buffer's `offset`."""

    target: Buffer
    byte: int
    size_bytes: int


@dataclass(frozen=True)
class Copy:
    target: Buffer
    source: Buffer
    size_bytes: int


@dataclass(frozen=True)
class Allocation:
    target: Buffer
    is_stream_ordered: bool


@dataclass(frozen=True)
class Release:
    target: Buffer
    is_stream_ordered: bool


Action: TypeAlias = Launch | Clear | Copy | Allocation | Release
Site: TypeAlias = tuple[int, str]
"""The line of a launch, and the kernel with its template arguments."""


@dataclass(frozen=True)
class Operation:
    action: Action
    line: int
    stream: str | None
    """None for the default stream."""
    repeats: float = 1.0
    """How many turns of the loops around it this one stands for, where those were only sampled."""

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        action = self.action
        if isinstance(action, Launch):
            return tuple(action.buffers.values())
        return (action.target, action.source) if isinstance(action, Copy) else (action.target,)

    def with_buffers(self, change: Callable[[Buffer], Buffer]) -> "Operation":
        action = self.action
        if isinstance(action, Launch):
            return replace(self, action=action.with_buffers(change))
        if isinstance(action, Copy):
            return replace(self, action=replace(action, target=change(action.target), source=change(action.source)))
        return replace(self, action=replace(action, target=change(action.target)))


@dataclass(frozen=True)
class LaunchSequence:
    name: str
    arguments: tuple[Scalar | Buffer, ...]
    """What the caller gives it. Only these buffers outlive it."""
    temporaries: tuple[Buffer, ...]
    operations: tuple[Operation, ...]
    variables: tuple[Buffer, ...] = ()
    """Those of all its kernels, as in a `Launch`."""
    stream: str | None = None
    """The one that the caller gives it, if any."""
    is_abridged: bool = False
    """A few turns stand for a long loop, so it can be forecast but not run."""

    @cached_property
    def sites(self) -> dict[Site, list[Launch]]:
        """The launches that each makes, in order."""
        sites: dict[Site, list[Launch]] = {}
        for each in self.operations:
            if isinstance(each.action, Launch):
                sites.setdefault((each.line, each.action.kernel), []).append(each.action)
        return sites

    def leaves(self) -> Iterator[Scalar | Buffer]:
        yield from (*self.arguments, *self.variables)

    @property
    def buffers(self) -> dict[str, Buffer]:
        """Without the temporaries."""
        return {leaf.name: leaf for leaf in self.leaves() if isinstance(leaf, Buffer)}

    def with_buffers(self, change: Callable[[Buffer], Buffer]) -> "LaunchSequence":
        """The temporaries stay as they are."""
        own = {each.name for each in self.temporaries}
        known: dict[Buffer, Buffer] = {}

        def changed(buffer: Buffer) -> Buffer:
            if buffer not in known:
                known[buffer] = buffer if buffer.name in own else change(buffer)
            return known[buffer]

        return replace(
            self,
            arguments=tuple(changed(each) if isinstance(each, Buffer) else each for each in self.arguments),
            operations=tuple(each.with_buffers(changed) for each in self.operations),
            variables=tuple(map(changed, self.variables)),
        )


Work: TypeAlias = Launch | LaunchSequence


def launches_in(work: Work) -> list[tuple[Launch, float]]:
    """Each with the number of launches that it stands for."""
    if isinstance(work, Launch):
        return [(work, 1.0)]
    return [(each.action, each.repeats) for each in work.operations if isinstance(each.action, Launch)]


def widest_launches(work: Work) -> dict[Site, Launch]:
    """The one with the most threads at each site. A single launch has no line."""
    if isinstance(work, Launch):
        return {(0, work.kernel): work}
    return {site: max(every, key=lambda each: each.blocks) for site, every in work.sites.items()}


def all_buffers(work: Work) -> dict[str, Buffer]:
    """With the temporaries."""
    return work.buffers | {each.name: each for each in (() if isinstance(work, Launch) else work.temporaries)}
