"""Values for the names that nothing in the user's files settles."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

from warpwise.domain.device import Device
from warpwise.domain.launch import FLOAT_TYPES
from warpwise.source.file import SourceFile
from warpwise.source.kernels import Kernel
from warpwise.source.syntax import descendants, node_text
from warpwise.source.tokens import tokenize_lines
from warpwise.workload.arrival import Arrival, Purpose, guessed_float
from warpwise.workload.values import NO_ROOTS, Number, Root, Roots

SHARED_BYTES = 16384
WIDEST_ELEMENT_BYTES = 16
MINOR_EXTENT = 64
MOST_ROWS = 1 << 14
_SHORTS, _MOST_SHORT = ("int16", "uint16"), 1 << 14
_BY_WORD: Mapping[int, str] = {
    0: "offset start begin first idx index id i j mode type flag flags device dir direction shift",
    1: "pad padding dilation",
    3: "r radius ksize kh kw",
    16: "iter iters iteration iterations niter steps loops repeats reps heads clusters nclusters",
    256: "bins nbins",
    1234: "seed",
}
_HINTS = {word: value for value, words in _BY_WORD.items() for word in words.split()}
_SM_WORDS = ({"sm"}, {"sms"}, {"nsm"}, {"s", "ms"}, {"multiprocessor"}, {"multiprocessors"})
_TILE_WORDS = frozenset({"tile", "bm", "bn", "bk", "warp", "dim", "width", "height", "cols", "rows"})
_COUNT_WORDS = frozenset({"n", "num", "count", "size", "len", "length", "numel", "nnz", "total"})
_BLOCK_WORDS = frozenset({"block", "thread", "threads", "nthreads", "blocksize", "tpb", "warps"})


def words_of(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def is_pitch(root: Root) -> bool:
    return "pitch" in words_of(root.name)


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

    @property
    def has_dynamic_shared_memory(self) -> bool:
        return any(
            "extern" in self._words[at - 2 : at + 2] for at, word in enumerate(self._words) if word == "__shared__"
        )

    def is_tiled(self, axis: str) -> bool:
        """Whether a block takes many items along the axis, as in `blockIdx.x * blockDim.x` or `TILE * blockIdx.x`."""
        words = [word for word in self._words if word not in "()"]
        places = (at for at in range(len(words)) if words[at : at + 3] == ["blockIdx", ".", axis])
        near = (word for at in places for word in words[max(at - 5, 0) : at + 6] if "*" in words[at - 2 : at + 4])
        return any(word == "blockDim" or (word.isupper() and len(word) > 1) for word in near)

    def axes(self, variable: str) -> str:
        """Those of `blockIdx` or `threadIdx` that are used."""
        used = {self._words[at + 2] for at, word in enumerate(self._words[:-2]) if word == variable}
        return "".join(axis for axis in "xyz" if axis in used or axis == "x")

    @cached_property
    def factors(self) -> set[str]:
        """The names that something is multiplied by, as the width of a row is."""
        products = (each for each in descendants(self.kernel.body, "binary_expression") if each.children[1].type == "*")
        return {_bare(operand) for product in products for operand in product.named_children}

    @cached_property
    def loop_bounds(self) -> set[str]:
        """The names that bound a loop which is not shared out over the grid."""
        bounds = set()
        for loop in descendants(self.kernel.body, "for_statement"):
            step, test = loop.child_by_field_name("update"), loop.child_by_field_name("condition")
            if step and test and (step.type == "update_expression" or "blockDim" in node_text(step)):
                bounds |= set() if "gridDim" in node_text(step) else {_bare(each) for each in test.named_children}
        return bounds


def _bare(operand: Node) -> str:
    """Without a cast."""
    return node_text(operand.child_by_field_name("value") or operand)


class Roles:
    """What each root is used for at one arrival."""

    def __init__(self, arrival: Arrival) -> None:
        self.arrival = arrival
        self._feeds: dict[Purpose, Roots] = {}
        self._copies: dict[Purpose, set[Root | None]] = {}
        self.roots: dict[Root, None] = {}
        """In a steady order."""
        self.needed: dict[Root, None] = {}
        self.allocations: list[Roots] = []
        for purpose, value in arrival.uses():
            roots = value.roots if isinstance(value, Number) else value.needs
            self.allocations += [roots] if purpose == "allocation" else []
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

    def parameters(self, root: Root) -> set[str]:
        """The kernel's parameters that it reaches."""
        leaves = (leaf for argument in self.arrival.arguments for leaf in argument.leaves)
        return {name for _, name, _, value in leaves if isinstance(value, Number) and root in value.roots}

    def axis(self, root: Root, of: Purpose) -> str | None:
        extents = self.arrival.grid if of == "grid" else self.arrival.block
        copies = (getattr(extent, "copy_of", None) for extent in extents)
        return next((axis for axis, copy in zip("xyz", copies, strict=True) if copy == root), None)


class Defaults:
    def __init__(
        self, roles: Roles, facts: KernelFacts, assumed: Iterable[Root], template_value: int | None, device: Device
    ) -> None:
        self._template_value, self._device = template_value, device
        self._roles, self._facts, self._assumed = roles, facts, list(assumed)
        self._block_axes = facts.axes("threadIdx")
        self.block_side = (256, 16, 8)[len(self._block_axes) - 1]
        self._settled = {root: value for root in self._assumed if (value := self._by_meaning(root)) is not None}
        self.extent = self._extent([root for root in self._assumed if root not in self._settled])

    def _extent(self, roots: list[Root]) -> int:
        """Millions of items, however many dimensions share them. The caller shrinks it if the grid is too large."""
        roles, facts = self._roles, self._facts
        roots = [root for root in roots if not roles.shapes_block(root) and not is_pitch(root)]
        counts = [root for root in roots if self._is_block_count(root)]
        roots = [root for root in roots if root not in counts]
        inner = [root for root in roots if roles.parameters(root) & (facts.factors | facts.loop_bounds)]
        dimensions = sum(root in inner or roles.feeds(root, "grid") for root in roots)
        dimensions = max(dimensions, *(len(each.intersection(roots)) for each in (NO_ROOTS, *roles.allocations)))
        if counts or not any(roles.feeds(root, "grid") for root in roots):
            dimensions = max(dimensions, len(facts.axes("blockIdx")), len(inner) + bool(counts))
        if dimensions <= 1 and inner:
            if not roles.feeds(inner[0], "allocation"):
                return 1 << 12
            return 1 << (14 if roles.parameters(inner[0]) & facts.loop_bounds else 22)
        is_volume = any(words_of(root.name) & {"z", "nz", "depth"} for root in roots)
        if dimensions == 3 and len(facts.axes("blockIdx")) == 2 and not is_volume:
            return 1 << 10  # As in a matrix product, where the third dimension takes no memory of its own.
        return 1 << (22, 22, 12, 8, 6, 5, 4)[min(dimensions, 6)]

    def values(self, extent: int, block_side: int) -> dict[Root, int | float]:
        values = dict(self._settled)
        for root in self._assumed:
            if root in values:
                continue
            if self._roles.shapes_block(root):
                values[root] = block_side if (self._roles.axis(root, "block") or "x") in self._block_axes else 1
            elif self._is_block_count(root):
                values[root] = self._block_count(root, extent, block_side)
            elif self._roles.is_exactly(root, "block"):
                values[root] = min(extent, block_side)
            elif "numel" in words_of(root.name) and self.extent < 1 << 22:
                values[root] = min(extent * extent, 1 << 24)
            elif is_pitch(root):
                values[root] = extent * WIDEST_ELEMENT_BYTES
            else:
                values[root] = min(extent, MINOR_EXTENT) if self._is_minor(root) else extent
        return {root: min(value, _MOST_SHORT) if root.type in _SHORTS else value for root, value in values.items()}

    def _block_count(self, root: Root, extent: int, block_side: int) -> int:
        axis = self._roles.axis(root, "grid") or "x"
        if axis not in self._facts.axes("blockIdx"):
            return 1
        return max(extent // block_side, 1) if self._facts.is_tiled(axis) else min(extent, MOST_ROWS)

    def _is_minor(self, root: Root) -> bool:
        """Beside millions of items, a number that neither its use nor its name shows to count them."""
        roles = self._roles
        if self.extent < 1 << 22 or roles.feeds(root, "grid", "allocation") or words_of(root.name) & _COUNT_WORDS:
            return False
        return any(roles.feeds(other, "grid") and not self._is_block_count(other) for other in self._assumed)

    def _is_block_count(self, root: Root) -> bool:
        return self._roles.is_exactly(root, "grid") and (
            not self._roles.feeds(root, "integer", "allocation") or "blocks" in words_of(root.name)
        )

    def _for_template(self, root: Root) -> int:
        words = words_of(root.name)
        if root.type is None and not words & (_BLOCK_WORDS | _TILE_WORDS | _COUNT_WORDS):
            return self._template_value or 0  # Most likely an enumerator.
        return self._template_value or (self.block_side if words & _BLOCK_WORDS else 32 if words & _TILE_WORDS else 4)

    def _by_meaning(self, root: Root) -> int | float | None:
        roles, words = self._roles, words_of(root.name)
        if root in roles.arrival.earlier:
            return roles.arrival.earlier[root]
        if root.type in FLOAT_TYPES:
            return guessed_float(root.name)
        if root.type in ("bool", "int8", "uint8"):
            return 1
        own_words = words_of(root.name.rpartition(".")[2])
        if own_words == {"warp", "size"}:
            return 32
        if own_words - _COUNT_WORDS in _SM_WORDS:
            return self._device.sm_count
        if roles.is_exactly(root, "template") and not roles.is_exactly(root, "block"):
            return self._for_template(root)
        if roles.feeds(root, "block") or roles.is_exactly(root, "grid"):
            return None
        if roles.feeds(root, "grid") and root in roles.arrival.divisors & roles.arrival.margins:
            return 1  # It takes part in the size of a tile, as a halo does.
        if roles.is_exactly(root, "shared"):
            return SHARED_BYTES
        if roles.feeds(root, "offset") and not roles.feeds(root, "integer", "grid"):
            return 0
        is_window = any(words_of(other.name) & {"pad", "padding", "ksize", "kernel"} for other in self._assumed)
        if is_window and words & {"stride", "kernel"}:
            return 1 if "stride" in words else 3
        hint = min((_HINTS[word] for word in words if word in _HINTS), default=None)
        return None if hint == 0 and words & _COUNT_WORDS else hint
