"""From what the host passes to the kernel's arguments, typed as the compiler resolved them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from warpwise.domain.errors import InputError, UnsupportedError
from warpwise.domain.kernel import DeviceVariable, ParameterType
from warpwise.domain.launch import (
    FLOAT_TYPES,
    TYPE_BYTES,
    Argument,
    Buffer,
    Fill,
    Role,
    Scalar,
    Size,
    Struct,
    ValueType,
)
from warpwise.workload.arithmetic import narrow
from warpwise.workload.arrival import Passed, guessed_float
from warpwise.workload.c_types import HANDLE, Layout, TypeName
from warpwise.workload.spec import Spec
from warpwise.workload.state import State
from warpwise.workload.values import ARGUMENT, UNKNOWN, Memory, Number, Pointer, Root, Value

GUESSED_INTEGERS = 16


def guessed_fill(type: ValueType) -> Fill:
    """Integers stay small, since they may be indices."""
    if type in FLOAT_TYPES:
        return Fill("uniform", -1, 1)
    return Fill("randint", 0, 2 if type == "bool" else GUESSED_INTEGERS)


def number(value: Value, what: str) -> Number:
    if isinstance(value, Number):
        return value
    if problem := getattr(value, "problem", None):
        raise InputError(f"{what} of the launch comes from {problem}")
    raise InputError(
        f"cannot work out {what} of the launch; compute it in a variable, and give that a value with --set"
    )


@dataclass
class Arguments:
    """For one launch."""

    types: State
    spec: Spec
    size: Size
    is_bound: bool
    assumed: Collection[Root]
    varying: Collection[Root]
    """The roots that may differ from what the file says."""
    has_grown: bool
    """A size is not known to be within the file's own, so an allocation of a constant size may be too small."""
    _buffers: dict[object, Buffer] = field(default_factory=dict)

    def arguments(self, passed: tuple[Passed, ...], parameters: tuple[ParameterType, ...]) -> tuple[Argument, ...]:
        if len(passed) != len(parameters):
            raise UnsupportedError("the kernel's parameters come from a macro; write them out")
        arguments = [self._argument(*pair) for pair in zip(passed, parameters, strict=True)]
        # A buffer that is passed twice takes the role that its last use has widened it to.
        roles = {buffer.name: buffer.role for buffer in self._buffers.values()}
        return tuple(
            replace(each, role=roles[each.name]) if isinstance(each, Buffer) and each.name in roles else each
            for each in arguments
        )

    @property
    def by_host_name(self) -> dict[str, Buffer]:
        """The buffers that have been passed."""
        names = (key.name if isinstance(key, Memory) else key for key in self._buffers)
        return {str(name): buffer for name, buffer in zip(names, self._buffers.values(), strict=True)}

    def variable(self, variable: DeviceVariable, copied: Mapping[str, Value]) -> Buffer:
        name = variable.name.rpartition("::")[2]
        if (stated := self.spec.argument(name)) is None:
            role: Role = "in" if variable.is_constant else "inout"
            type, value = variable.value_type or "uint8", copied.get(name)
            # A flag keeps its random values, so that both of its ways are tried.
            if isinstance(value, Number) and variable.count == 1 and (value.value > 1 or value.roots & {*self.varying}):
                is_assumed = any(root in self.assumed for root in value.roots)
                return Buffer(variable.symbol, type, 1, role, Fill("constant", value.value), is_assumed)
            fill = guessed_fill(type) if variable.value_type else Fill("zeros")
            return Buffer(variable.symbol, type, variable.count, role, fill, True)
        count = variable.count * TYPE_BYTES[variable.value_type or "uint8"] // TYPE_BYTES[stated.type]
        if stated.value is None:
            return replace(stated.buffer_at(self.size), name=variable.symbol, count=count)
        return Buffer(variable.symbol, stated.type, count, "in", Fill("constant", stated.value_at(self.size)))

    def _argument(self, passed: Passed, parameter: ParameterType) -> Argument:
        value = passed.leaves[0][3]
        if parameter.is_pointer or passed.type.name == HANDLE:
            return self._pointer(passed.name, passed.type, value, parameter.value_type, parameter.is_read_only)
        if parameter.value_type:
            return self._scalar(passed.name, parameter.value_type, value)
        if parameter.size_bytes == 1 and passed.size_bytes is None:
            return Struct(passed.name, 1, ())  # A functor or a tag.
        size = passed.size_bytes
        # Alignment attributes are not seen here. They may only have added padding at the end.
        if size is None or parameter.size_bytes not in (size + -size % alignment for alignment in (1, 8, 16)):
            raise UnsupportedError(f"`{passed.name}` is a {passed.type}, which is not a plain struct; pass its members")
        members = tuple(
            (offset, self._scalar(name, type.scalar, value) if type.scalar else self._pointer(name, type, value))
            for offset, name, type, value in passed.leaves
        )
        return Struct(passed.name, parameter.size_bytes, members)

    def _scalar(self, name: str, type: ValueType, value: Value) -> Scalar:
        if value == UNKNOWN:
            return Scalar(name, type, guessed_float(name) if type in FLOAT_TYPES else 1, guessed=True)
        known = number(value, f"argument `{name}`")
        if known.copy_of and known.copy_of.home == ARGUMENT:
            name = known.copy_of.name
        stated = None if self.is_bound else self.spec.argument(name)
        if stated is None or stated.value is None or known.copy_of in self.varying:
            return Scalar(name, type, narrow(known.value, type), any(root in self.assumed for root in known.roots))
        wanted = narrow(stated.value_at(self.size), type)
        if type not in FLOAT_TYPES and wanted != known.value:
            raise InputError(
                f"the spec makes `{name}` {wanted}, but the host code makes it {known.value}; "
                "put the variables that it is computed from in `sizes`"
            )
        return Scalar(name, type, wanted)

    def _pointer(
        self, name: str, declared: TypeName, value: Value, type: ValueType | None = None, read_only: bool = False
    ) -> Scalar | Buffer:
        if declared == TypeName(HANDLE, 1, is_const=declared.is_const):
            return self._buffers.setdefault(name, Buffer(name, "float", 1, "in", Fill("texture"), True))
        if isinstance(value, Number) and value.value == 0:
            return Scalar(name, "uint64", 0)
        pointer = value if isinstance(value, Pointer) else Pointer(Memory(name), declared.element)
        if pointer.offset_bytes == UNKNOWN:
            pointer = Pointer(Memory(name), pointer.pointee)  # Somewhere in memory that we know nothing else of.
        buffer = self._buffer(name, declared, pointer, type, read_only or declared.is_const)
        offset_bytes = int(number(pointer.offset_bytes, f"the offset of `{name}`").value)
        if offset_bytes % TYPE_BYTES[buffer.type]:
            raise UnsupportedError(f"`{name}` points into the middle of an element of `{buffer.name}`")
        return replace(buffer, offset=offset_bytes // TYPE_BYTES[buffer.type]) if offset_bytes else buffer

    def _buffer(
        self, name: str, declared: TypeName, pointer: Pointer, type: ValueType | None, read_only: bool
    ) -> Buffer:
        memory = pointer.memory
        key = memory if isinstance(memory.size_bytes, Number) else memory.name
        if known := self._buffers.get(key):
            if known.guessed and not read_only:
                self._buffers[key] = replace(known, role="inout")
            return self._buffers[key]
        stated = (None if self.is_bound else self.spec.argument(name)) or self.spec.argument(memory.name or name)
        if stated and stated.value is None:
            buffer = stated.buffer_at(self.size)
        else:
            layout = None if type else self.types.layout(declared.element) or self.types.layout(pointer.pointee)
            taken = {each.name for each in self._buffers.values()}
            label = name if memory.name is None or memory.name in taken else memory.name
            role: Role = "in" if read_only else "inout"
            if layout and (table := _pointer_table(layout)):
                buffer = Buffer(label, "uint64", None, role, table, True)
            else:
                type = type or element_type(layout)
                buffer = Buffer(label, type, self._count(memory, type), role, guessed_fill(type), True)
        self._buffers[key] = buffer
        return buffer

    def _count(self, memory: Memory, type: ValueType) -> int | None:
        size = memory.size_bytes
        if not isinstance(size, Number) or not 0 < size.value < 1 << 48:
            return None
        follows = any(root in self.varying for root in size.sources)
        return int(size.value) // TYPE_BYTES[type] if follows or not self.has_grown else None


def _pointer_table(layout: Layout) -> Fill | None:
    words = [offset // 8 for offset, _, leaf in layout.leaves if leaf.pointers]
    return Fill("pointers", sum(1 << word for word in words if word < 63), layout.size // 8) if words else None


def element_type(layout: Layout | None) -> ValueType:
    """For structs and `void`."""
    types = {leaf.scalar for _, _, leaf in layout.leaves if leaf.scalar} if layout else set()
    scalars = sorted(types, key=lambda type: (type in FLOAT_TYPES, -TYPE_BYTES[type], type))
    if len({TYPE_BYTES[type] for type in scalars}) == 1:
        return scalars[0]
    return "int" if layout and layout.size % 4 == 0 else "uint8"
