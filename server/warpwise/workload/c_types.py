"""C++ types as far as a launch depends on them, on a 64-bit Linux host."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from warpwise.domain.launch import ValueType
from warpwise.source.launch_tokens import split_list
from warpwise.source.tokens import spell, tokenize

if TYPE_CHECKING:
    from warpwise.workload.terms import Term

_SPELLINGS: Mapping[ValueType, str] = {
    "bool": "bool",
    "int8": "char, signed char, int8_t",
    "uint8": "unsigned char, uint8_t, uchar",
    "int16": "short, short int, signed short, int16_t",
    "uint16": "unsigned short, unsigned short int, uint16_t, ushort",
    "int": "int, signed, signed int, int32_t",
    "unsigned": "unsigned int, unsigned, uint32_t, uint",
    "int64": "long long, long long int, long, long int, signed long, int64_t, ptrdiff_t, ssize_t, intptr_t",
    "uint64": "unsigned long long, unsigned long long int, unsigned long, unsigned long int, long unsigned int, "
    "uint64_t, size_t, uintptr_t, ulong",
    "half": "__half, half",
    "bfloat16": "__nv_bfloat16, nv_bfloat16",
    "float": "float",
    "double": "double",
}
SCALARS: Mapping[str, ValueType] = {name: type for type, names in _SPELLINGS.items() for name in names.split(", ")}
SPELLING: Mapping[ValueType, str] = {type: names.split(", ")[0] for type, names in _SPELLINGS.items()}

_VECTOR_STEMS = ("char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "float", "double")
VECTORS: Mapping[str, tuple[str, int]] = {
    **{f"{stem}{lanes}": (stem, lanes) for stem in _VECTOR_STEMS for lanes in (1, 2, 3, 4)},
    **{f"{stem}2": (stem, 2) for stem in ("half", "__half")},
    **dict.fromkeys(("__nv_bfloat162", "nv_bfloat162"), ("__nv_bfloat16", 2)),
    **dict.fromkeys(("cuComplex", "cuFloatComplex", "cufftComplex"), ("float", 2)),
    **dict.fromkeys(("cuDoubleComplex", "cufftDoubleComplex"), ("double", 2)),
    "dim3": ("uint", 3),
}
"""The element type and the number of lanes."""
RUNTIME_STRUCTS: Mapping[str, Mapping[str, str]] = {
    "cudaExtent": dict.fromkeys(("width", "height", "depth"), "size_t"),
    "cudaPos": dict.fromkeys("xyz", "size_t"),
    "cudaPitchedPtr": {"ptr": "void*", **dict.fromkeys(("pitch", "xsize", "ysize"), "size_t")},
}


@dataclass(frozen=True)
class TypeName:
    name: str
    pointers: int = 0
    is_reference: bool = False
    is_const: bool = False
    is_array: bool = False
    """An array of what the other fields describe."""
    rows: tuple["Term", ...] = ()
    """The `N` of `double (*a)[N]`, and of the row that it points at."""

    @cached_property
    def scalar(self) -> ValueType | None:
        return None if self.pointers or self.is_array else SCALARS.get(self.name)

    @property
    def is_pointer(self) -> bool:
        return self.pointers > 0 and not self.is_array

    @cached_property
    def element(self) -> "TypeName":
        """What indexing it gives."""
        rows = self.rows if self.pointers else self.rows[1:]
        return TypeName(self.name, self.pointers if self.is_array else max(self.pointers - 1, 0), rows=rows)

    @cached_property
    def stem(self) -> str:
        """Without its scope and its template arguments."""
        return self.name.partition("<")[0].rpartition("::")[2].strip()

    @cached_property
    def arguments(self) -> tuple[str, ...]:
        """Of a template."""
        tokens = tokenize(self.name.partition("<")[2].rpartition(">")[0])
        return tuple(map(spell, split_list(tokens)))

    @property
    def is_tensor(self) -> bool:
        return self.stem == "Tensor" and "<" not in self.name and not self.pointers and not self.is_array

    @property
    def is_accessor(self) -> bool:
        return "PackedTensorAccessor" in self.stem and len(self.arguments) >= 2 and not self.pointers

    def __str__(self) -> str:
        return self.name + "*" * self.pointers


AUTO = TypeName("auto")
DIM3 = TypeName("dim3")
TENSOR = TypeName("at::Tensor")
HANDLE = "<texture>"
"""What we take a texture's or a surface's handle to point at."""
HANDLES = ("cudaTextureObject_t", "cudaSurfaceObject_t", "CUtexObject", "CUsurfObject")


@dataclass(frozen=True)
class Layout:
    size: int
    alignment: int
    leaves: tuple[tuple[int, tuple[str | int, ...], TypeName], ...]
    """Each scalar or pointer: its offset, the members and indices that lead to it, and its type."""
