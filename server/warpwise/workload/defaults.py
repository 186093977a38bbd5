"""Values for the names that nothing in the user's files settles."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from warpwise.domain.launch import FLOAT_TYPES
from warpwise.source.file import SourceFile
from warpwise.source.kernels import Kernel
from warpwise.source.syntax import descendants, node_text
from warpwise.source.tokens import tokenize_lines
from warpwise.workload.arrival import Arrival, Purpose, guessed_float
from warpwise.workload.values import NO_ROOTS, Number, Root, Roots

SHARED_BYTES = 16384
_BY_WORD: Mapping[int, str] = {
    0: "offset start begin first idx index id i j mode type flag flags device dir direction shift",
    1: "pad padding dilation",
    3: "radius ksize kh kw",
    16: "iter iters iteration iterations niter steps loops repeats reps heads clusters nclusters",
    256: "bins nbins",
    1234: "seed",
}
_HINTS = {word: value for value, words in _BY_WORD.items() for word in words.split()}
_BLOCK_WORDS = frozenset({"block", "thread", "threads", "nthreads", "blocksize", "tpb", "warps"})


def words_of(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


@dataclass(frozen=True)
class KernelFacts:
    """What the device code says about the launch that it expects."""

    source: SourceFile
    kernel: Kernel

    @cached_property
    def _words(self) -> list[str]:
        text = self.source.device_code(self.kernel).text
        lines, _ = tokenize_lines(text.encode(errors="replace"), "")
        return [token.text for line in lines if line[0].text != "#" for token in line]

    @cached_property
    def names(self) -> frozenset[str]:
        """The macros and globals that the device code may use. They are compiled in, and so cannot be sizes."""
        macros = self.source.macros_at(len(self.source.data))
        names = set(self._words) - {parameter.name for parameter in self.kernel.parameters}
        pending = list(names)
        while pending:
            macro = macros.get(pending.pop())
            fresh = {token.text for token in macro.body} - names if macro else set()
            names |= fresh
            pending += fresh
        return frozenset(names)

    def axes(self, variable: str) -> str:
        """Those of `blockIdx` or `threadIdx` that are used."""
        used = {self._words[at + 2] for at, word in enumerate(self._words[:-2]) if word == variable}
        return "".join(axis for axis in "xyz" if axis in used or axis == "x")

    @cached_property
    def is_quadratic(self) -> bool:
        """A parameter scales an index, or bounds a loop that every thread runs whole."""
        parameters = {parameter.name for parameter in self.kernel.parameters}
        spots = [each for each in descendants(self.kernel.body, "binary_expression") if each.children[1].type == "*"]
        for loop in descendants(self.kernel.body, "for_statement"):
            step, test = loop.child_by_field_name("update"), loop.child_by_field_name("condition")
            spots += [test] if step and test and step.type == "update_expression" else []
        integers = {each.name for each in self.kernel.parameters if "int" in each.type_text or "size" in each.type_text}
        return any(node_text(child) in parameters & integers for spot in spots for child in spot.named_children)


class Roles:
    """What each root is used for at one arrival."""

    def __init__(self, arrival: Arrival) -> None:
        self.arrival = arrival
        self._feeds: dict[Purpose, Roots] = {}
        self._copies: dict[Purpose, set[Root | None]] = {}
        self.roots: dict[Root, None] = {}
        """In a steady order."""
        self.needed: dict[Root, None] = {}
        for purpose, value in arrival.uses():
            roots = value.roots if isinstance(value, Number) else value.needs
            self._feeds[purpose] = self._feeds.get(purpose, NO_ROOTS) | roots
            self._copies.setdefault(purpose, set()).add(value.copy_of)
            self.roots |= dict.fromkeys(sorted(value.sources if isinstance(value, Number) else roots, key=str))
            if not isinstance(value, Number) and purpose != "allocation":
                self.needed |= dict.fromkeys(sorted(roots, key=str))

    def feeds(self, root: Root, *purposes: Purpose) -> bool:
        return any(root in self._feeds.get(purpose, ()) for purpose in purposes)

    def is_exactly(self, root: Root, purpose: Purpose) -> bool:
        return root in self._copies.get(purpose, ())

    def shapes_block(self, root: Root) -> bool:
        if not self.feeds(root, "block"):
            return False
        if self.is_exactly(root, "integer"):
            return self.is_exactly(root, "block") and bool(words_of(root.name) & _BLOCK_WORDS)
        return self.is_exactly(root, "block") or not self.feeds(root, "integer", "allocation")

    def axis(self, root: Root, of: Purpose) -> str | None:
        extents = self.arrival.grid if of == "grid" else self.arrival.block
        copies = (getattr(extent, "copy_of", None) for extent in extents)
        return next((axis for axis, copy in zip("xyz", copies, strict=True) if copy == root), None)


class Defaults:
    def __init__(self, roles: Roles, facts: KernelFacts, assumed: Iterable[Root]) -> None:
        self._roles, self._facts, self._assumed = roles, facts, list(assumed)
        self._block_axes = facts.axes("threadIdx")
        self.block_side = (256, 16, 8)[len(self._block_axes) - 1]
        self._settled = {root: value for root in self._assumed if (value := self._by_meaning(root)) is not None}
        counts = [root for root in self._assumed if root not in self._settled and not roles.shapes_block(root)]
        extents = sum(not self._is_block_count(root) for root in counts)
        dimensions = max(extents, len(facts.axes("blockIdx")), 1 + facts.is_quadratic)
        self.extent = 1 << (22, 12, 10, 8, 6, 5, 4)[min(dimensions, 7) - 1]
        """About 2^22 to 2^32 items of work, however many dimensions share them."""

    def values(self, extent: int, block_side: int) -> dict[Root, int | float]:
        values = dict(self._settled)
        for root in self._assumed:
            if root in values:
                continue
            if self._roles.shapes_block(root):
                values[root] = block_side if (self._roles.axis(root, "block") or "x") in self._block_axes else 1
            elif self._is_block_count(root):
                used = (self._roles.axis(root, "grid") or "x") in self._facts.axes("blockIdx")
                values[root] = max(extent // block_side, 1) if used else 1
            else:
                values[root] = extent
        return values

    def _is_block_count(self, root: Root) -> bool:
        return self._roles.is_exactly(root, "grid") and (
            not self._roles.feeds(root, "integer", "allocation") or "blocks" in words_of(root.name)
        )

    def _by_meaning(self, root: Root) -> int | float | None:
        roles, words = self._roles, words_of(root.name)
        if root in roles.arrival.earlier:
            return roles.arrival.earlier[root]
        if root.type in FLOAT_TYPES:
            return guessed_float(root.name)
        if root.type == "bool":
            return 1
        if roles.feeds(root, "block") or roles.is_exactly(root, "grid"):
            return None
        if roles.is_exactly(root, "shared"):
            return SHARED_BYTES
        if roles.feeds(root, "offset") and not roles.feeds(root, "integer", "grid"):
            return 0
        is_window = any(words_of(other.name) & {"pad", "padding", "ksize", "kernel"} for other in self._assumed)
        if is_window and words & {"stride", "kernel"}:
            return 1 if "stride" in words else 3
        hint = min((_HINTS[word] for word in words if word in _HINTS), default=None)
        return None if hint == 0 and words & {"n", "num", "count", "size"} else hint
