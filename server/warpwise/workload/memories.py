"""The device memory of one sequence: the buffers that it is given, and the temporaries that it allocates."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count

from warpwise.domain.errors import UnsupportedError
from warpwise.domain.launch import TYPE_BYTES, Buffer, ValueType
from warpwise.workload.arguments import Arguments, element_type
from warpwise.workload.c_types import TypeName
from warpwise.workload.values import Cell, Memory, Number, Pointer, Value


@dataclass
class Memories(Arguments):
    known: Mapping[str, Buffer] = field(default_factory=dict)
    """What has been worked out of the buffers already, by the host's names for them."""
    is_closed: bool = False
    """Every buffer that comes from outside has been met, so any other that was allocated earlier is a temporary."""
    given: dict[str, Buffer] = field(default_factory=dict)
    """The buffers from outside that have been met, by the host's names."""
    temporaries: dict[Memory, Buffer] = field(default_factory=dict)
    _names: dict[str, Iterator[str]] = field(default_factory=dict)

    def allocated(self, holder: Cell, size_bytes: int) -> Pointer:
        memory = Memory(holder.name, Number(size_bytes, "uint64"))
        self._add_temporary(memory, holder.type.element)
        return Pointer(memory, holder.type.element)

    def released(self, pointer: Value) -> Buffer:
        if not isinstance(pointer, Pointer) or pointer.memory not in self.temporaries:
            raise UnsupportedError("the host frees memory that it did not allocate here")
        return self.buffer_at(pointer, is_read_only=False)

    def buffer_at(self, pointer: Pointer, is_read_only: bool) -> Buffer:
        declared = replace(pointer.pointee, pointers=pointer.pointee.pointers + 1)
        buffer = self._pointer(pointer.memory.name or "memory", declared, pointer, None, is_read_only)
        assert isinstance(buffer, Buffer)
        return buffer

    def _buffer(
        self, name: str, declared: TypeName, pointer: Pointer, type: ValueType | None, read_only: bool
    ) -> Buffer:
        memory, key = pointer.memory, pointer.memory.name or name
        if memory in self.temporaries:
            return self.temporaries[memory]
        if buffer := self.given.get(key) or self.known.get(key):
            self.given[key] = replace(buffer, role="inout") if buffer.guessed and not read_only else buffer
        elif not self.is_closed:
            self.given[key] = super()._buffer(name, declared, pointer, type, read_only)
        elif isinstance(memory.size_bytes, Number):
            return self._add_temporary(memory, pointer.pointee)
        else:
            raise UnsupportedError(f"`{key}` is neither a buffer that was given nor one that is allocated in sight")
        return self.given[key]

    def _add_temporary(self, memory: Memory, element: TypeName) -> Buffer:
        assert isinstance(memory.size_bytes, Number)
        size_bytes, stem = int(memory.size_bytes.value), memory.name or "a temporary"
        type = element_type(self.types.layout(element))
        type = "uint8" if size_bytes % TYPE_BYTES[type] else type
        taken = {each.name for each in (*self.known.values(), *self.given.values())}
        name = next(each for each in self._names.setdefault(stem, _numbered(stem)) if each not in taken)
        self.temporaries[memory] = Buffer(name, type, size_bytes // TYPE_BYTES[type], "out", None)
        return self.temporaries[memory]


def _numbered(stem: str) -> Iterator[str]:
    """For an allocation that a loop repeats."""
    yield stem
    yield from (f"{stem} ({turn})" for turn in count(2))
