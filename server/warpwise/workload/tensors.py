"""PyTorch's tensors in host code. Each is taken to be contiguous, and its sizes are names such as `x.size0`."""

from functools import reduce

from warpwise.workload.arithmetic import binary
from warpwise.workload.c_types import AUTO, TENSOR, TypeName
from warpwise.workload.expressions import ONE, Expressions
from warpwise.workload.terms import Term
from warpwise.workload.values import UNKNOWN, Address, Cell, Memory, Number, Pointer, Record, Value

MAX_RANK = 8
_SHAPED_BY = "<shaped by>"
_FACTORIES = ("empty", "zeros", "ones", "full", "rand", "randn")
_SAME = ("contiguous", "to", "cuda", "detach", "zero_", "fill_", "toType", "type_as")


class Tensor:
    def __init__(self, host: Expressions, cell: Cell) -> None:
        self._host, self.cell = host, cell
        like = host.member(cell, _SHAPED_BY).value
        self._shape = like.cell if isinstance(like, Address) else cell
        """The tensor that holds the sizes."""

    def method(self, term: Term, name: str | None) -> Value | None:
        """None for a method that we know nothing of. `name` is the variable that takes the result."""
        host, arguments = self._host, term.parts[1:]
        axis = host.evaluate(arguments[0]) if arguments and term.text in ("size", "stride") else None
        match term.text:
            case "size" if isinstance(axis, Number):
                return self._size(int(axis.value), name)
            case "stride" if isinstance(axis, Number):
                rank = self._likely_rank()
                return self._product(range(int(axis.value) % max(rank, 1) + 1, rank))
            case "sizes":
                return host.read(self._shape)
            case "numel":
                return self._numel(name)
            case "dim" if self._rank is not None:
                return Number(self._rank, "int64")
            case "data_ptr" | "data" | "const_data_ptr" | "mutable_data_ptr":
                return self._data(host.type_named(term.template[0]) if term.template else None)
            case "clone" | "new_empty" | "new_zeros":
                return _made(host, arguments[0]) if arguments else self.alike()
            case "view" | "reshape" if arguments:
                return _made(host, arguments[0])
        if "packed_accessor" in term.text and len(term.template) >= 2:
            return self.accessor(host.type_named(term.template[0]), host.evaluate(term.template[1]))
        return host.read(self.cell) if term.text in _SAME else None

    def alike(self) -> Record:
        """Other memory with the same sizes."""
        made = Cell(None, type=TENSOR)
        self._host.member(made, _SHAPED_BY).value = Address(self._shape)
        return _record(self._host, made)

    def accessor(self, element: TypeName | None, rank: Value) -> Value:
        if not isinstance(rank, Number) or not 0 < rank.value <= MAX_RANK:
            return UNKNOWN
        host, axes = self._host, int(rank.value)
        host.member(self._shape, "dim").value = rank
        host.member(self.cell, "data_").value = self._data(element)
        for axis in range(axes):
            host.member(host.member(self.cell, "sizes_"), axis).value = self._size(axis)
            host.member(host.member(self.cell, "strides_"), axis).value = self._product(range(axis + 1, axes))
        return host.read(self.cell)

    @property
    def _rank(self) -> int | None:
        rank = self._host.member(self._shape, "dim").value
        return int(rank.value) if isinstance(rank, Number) and not rank.copy_of else None

    def _likely_rank(self) -> int:
        """Where nothing states it, the last axis that the code has asked about is the last."""
        asked = [axis + 1 for axis in range(MAX_RANK) if self._host.member(self._shape, f"size{axis}").value]
        return self._rank or max(asked, default=0)

    def _size(self, axis: int, name: str | None = None) -> Value:
        axis += (self._rank or 0) if axis < 0 else 0
        return self._named(f"size{axis}" if axis >= 0 else f"size_back{-axis}", name)

    def _numel(self, name: str | None) -> Value:
        is_named = self._host.member(self._shape, "numel").value is not None
        rank = self._likely_rank()
        return self._product(range(rank)) if rank and not is_named else self._named("numel", name)

    def _named(self, key: str, name: str | None) -> Value:
        cell = self._host.member(self._shape, key)
        if cell.value is None:
            cell.name = name or cell.name or (self.cell.name and f"{self.cell.name}.{key}")
            cell.type = TypeName("int64_t")
        return self._host.read(cell)

    def _product(self, axes: range) -> Value:
        sizes = [self._size(axis) for axis in axes] or [ONE]
        return reduce(lambda left, right: binary("*", left, right), sizes)

    def _data(self, element: TypeName | None) -> Value:
        cell = self._host.member(self.cell, "data_ptr")
        if not isinstance(cell.value, Pointer):
            size = binary("*", self._numel(None), self._host.size_of(element)) if self._rank else UNKNOWN
            cell.value = Pointer(Memory(self.cell.name, size if isinstance(size, Number) else UNKNOWN), AUTO)
        return cell.value._replace(pointee=element or AUTO)


def call_factory(host: Expressions, term: Term) -> Value | None:
    """`torch::empty({rows, columns}, ...)`, `torch::zeros_like(x)` and their like."""
    if not term.parts or term.text.removesuffix("_like") not in _FACTORIES:
        return None
    return _made(host, term.parts[0])


def _made(host: Expressions, shape: Term) -> Value:
    """The shape is a list of sizes, one size, a tensor or its `sizes()`."""
    sizes = [host.evaluate(part) for part in (shape.parts if shape.kind == "braces" else (shape,))]
    if len(sizes) == 1 and isinstance(sizes[0], Record):
        return Tensor(host, sizes[0].owner).alike()
    made = Cell(None, type=TENSOR)
    known = {axis: size for axis, size in enumerate(sizes) if size != UNKNOWN and getattr(size, "value", 0) >= 0}
    for axis, size in known.items():
        host.member(made, f"size{axis}").value = size
    if sizes and len(known) == len(sizes):
        host.member(made, "dim").value = Number(len(sizes), "int64")
    return _record(host, made)


def _record(host: Expressions, cell: Cell) -> Record:
    record = host.read(cell)
    assert isinstance(record, Record)
    return record
