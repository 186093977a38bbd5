"""Which of a kernel's integer buffers hold indices or offsets, and data for them that reaches all they index."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from warpwise.domain.launch import FLOAT_TYPES, TYPE_BYTES, Buffer, Fill, Launch, Scalar
from warpwise.workload.arguments import GUESSED_INTEGERS
from warpwise.workload.shape import dimensions_of
from warpwise.workload.terms import Function, Term

_OPEN_OFFSETS = Fill("offsets", low=8, high=0)


@dataclass(frozen=True)
class _Use:
    target: str
    row_length: Term | None
    """The `n` of `target[index * n + column]`."""
    access: str
    """`read`, `store` or `update`."""


class IndexUses:
    def __init__(self, kernel: Function) -> None:
        self._parameters = [each.text for each in kernel.parameters]
        self._loaded: dict[str, str | None] = {}
        """For each local, the buffer that it holds an element of."""
        self._arrays: dict[str, Term] = {}
        self._uses: dict[str, list[_Use]] = defaultdict(list)
        self._offsets: set[str] = set()
        self._starts: set[Term] = set()
        self._obscure: set[str] = set()
        """The buffers whose elements go into a subscript in some other way, so that no range is known to fit."""
        self._read(kernel.body)

    def filled(
        self, launch: Launch, element_bytes: Mapping[str, int], value_of: Callable[[Term], int | None]
    ) -> Launch:
        """`element_bytes` is by parameter, and `value_of` evaluates a constant."""
        passed = dict(zip(self._parameters, launch.arguments, strict=False))
        scalars = {name: each for name, each in passed.items() if isinstance(each, Scalar)}
        integers = {name: int(each.value) for name, each in scalars.items() if _is_integer(each)}

        def rows(use: _Use) -> int | None:
            target = passed.get(use.target)
            count = value_of(self._arrays[use.target]) if use.target in self._arrays else None
            if isinstance(target, Buffer) and target.count and element_bytes.get(use.target):
                count = (target.count - target.offset) * TYPE_BYTES[target.type] // element_bytes[use.target]
            length = integers.get(use.row_length.text) or value_of(use.row_length) if use.row_length else 1
            return count // length if count and length and count >= length > 0 else None

        fills = {}
        for name in (self._uses.keys() | self._offsets) - self._obscure:
            if isinstance(buffer := passed.get(name), Buffer) and buffer.guessed and _is_integer(buffer):
                limit = min(filter(None, map(rows, self._uses[name])), default=None)
                fills[buffer.name] = self._fill(name, buffer, limit, max(integers.values(), default=0))
        return (
            launch.with_buffers(lambda each: replace(each, fill=fills.get(each.name) or each.fill)) if fills else launch
        )

    def _fill(self, name: str, buffer: Buffer, limit: int | None, largest_size: int) -> Fill | None:
        uses = self._uses[name]
        largest = 1 << min(8 * TYPE_BYTES[buffer.type] - (not buffer.type.startswith("u")), 31)
        if name in self._offsets:
            return _OPEN_OFFSETS if limit is None else Fill("offsets", 0, min(limit, largest - 1))
        fits = limit is None or (buffer.count or limit + 1) <= limit
        if fits and TYPE_BYTES[buffer.type] >= 4 and any(use.access == "store" for use in uses):
            return Fill("permutation")
        if limit is None and all(use.access == "read" and not use.row_length for use in uses):
            limit = max(largest_size, GUESSED_INTEGERS)
        return Fill("randint", 0, min(limit, largest)) if limit else None

    def _read(self, body: Term) -> None:
        accesses: dict[Term, str] = {}
        for term in body.walk():
            if term.kind in ("assign", "update", "address"):
                accesses[term.parts[0]] = "store" if term.kind == "assign" and not term.text else "update"
            if term.kind == "index":
                self._read_subscript(term, accesses.get(term, "read"))
            elif term.kind == "loop" and term.counter:
                self._read_loop(term)
            if term not in self._starts:
                self._note(term)

    def _read_loop(self, loop: Term) -> None:
        """`for (j = starts[row] + lane; j < starts[row + 1]; ...)`."""
        start, end = list(loop.parts[0].walk()), self._source(loop.parts[1].parts[1])
        if end and loop.counter and any(self._source(each) == end for each in start):
            self._offsets.add(end)
            self._loaded[loop.counter] = end
            self._starts.update(start)

    def _note(self, term: Term) -> None:
        if term.kind == "declare" and term.template:
            self._arrays[term.text] = dimensions_of(term.template[0])[0]
        elif term.kind == "declare" and term.parts:
            self._loaded[term.text] = self._source(term.parts[0])
        elif term.kind == "assign" and not term.text and term.parts[0].kind == "name":
            self._loaded[term.parts[0].text] = self._source(term.parts[1])

    def _read_subscript(self, term: Term, access: str) -> None:
        target, subscript = term.parts
        first = subscript.parts[0] if subscript.kind == "binary" and subscript.text == "+" else subscript
        factors = first.parts if first.kind == "binary" and first.text == "*" else ()
        choices = [(subscript, None), *zip(factors, reversed(factors), strict=True)]
        for index, row_length in choices if target.kind == "name" else ():
            if source := self._source(index):
                self._uses[source].append(_Use(target.text, row_length, access))
                return
        self._obscure |= {source for each in _operands(subscript) if (source := self._source(each))} - self._offsets

    def _source(self, term: Term) -> str | None:
        """The buffer that the term is an element of."""
        if term.kind in ("cast", "address") or (term.kind == "call" and term.text == "__ldg" and term.parts):
            return self._source(term.parts[0])
        if term.kind == "index" and term.parts[0].kind == "name" and term.parts[0].text in self._parameters:
            return term.parts[0].text
        return self._loaded.get(term.text) if term.kind == "name" else None


def _operands(term: Term) -> list[Term]:
    return [each for part in term.parts for each in _operands(part)] if term.kind == "binary" else [term]


def _is_integer(argument: Scalar | Buffer) -> bool:
    return argument.type not in (*FLOAT_TYPES, "bool")
