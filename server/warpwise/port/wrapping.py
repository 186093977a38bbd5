"""The drop-in wrapper: it copies arrays to the device, calls the launcher, and copies back what may have changed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from warpwise.ir.nodes import ZERO, Call, Declare, Expr, Jump, Name, Node
from warpwise.ir.printing import text_of
from warpwise.ir.tree import SameTree, mapped, names, rewritten
from warpwise.ir.types import LONG
from warpwise.port.extents import Extent, Extents
from warpwise.port.launching import declarations_of
from warpwise.port.reference import serial_body
from warpwise.port.serial import Serial
from warpwise.port.writing import function_text, listed
from warpwise.source.tokens import tokenize

_UTILITIES = """\
static void $check(cudaError_t status) {
    if (status != cudaSuccess) {
        fprintf(stderr, "CUDA error: %s\\n", cudaGetErrorString(status));
        abort();
    }
}

// A null pointer stays null.
template <typename Element>
static Element* $to_device(const Element* host, long long count, bool is_read = true) {
    Element* device = nullptr;
    if (host) $check(cudaMalloc(&device, (count > 0 ? count : 1) * sizeof(Element)));
    if (host && is_read && count > 0) $check(cudaMemcpy(device, host, count * sizeof(Element), cudaMemcpyHostToDevice));
    return device;
}

template <typename Element>
static void $from_device(Element* host, const Element* device, long long count) {
    if (host && count > 0) $check(cudaMemcpy(host, device, count * sizeof(Element), cudaMemcpyDeviceToHost));
}"""
_WISHES = {"check": "check_cuda", "to_device": "to_device", "from_device": "from_device"}


@dataclass(frozen=True)
class Wrapper:
    helpers: tuple[str, ...]
    """Definitions that go before it."""
    lines: tuple[str, ...]
    """Its body, not indented."""


def wrapper_of(serial: Serial, extents: Extents, launcher: str, earlier: str) -> Wrapper:
    """`earlier` is the text before it, which may have the utilities from another port."""
    return _Wrapping(serial, extents, earlier).result(launcher)


def _spelled(text: str) -> str:
    return " ".join(each.text for each in tokenize(text))


def _utilities(own: dict[str, str]) -> str:
    text = _UTILITIES
    for hole, name in own.items():
        text = text.replace(f"${hole}", name)
    return text


class _Wrapping:
    def __init__(self, serial: Serial, extents: Extents, earlier: str) -> None:
        self._serial, self._extents, self._style = serial, extents, serial.context.style
        is_there = _spelled(_utilities(_WISHES)) in _spelled(earlier)
        self._own = (
            _WISHES
            if is_there
            else {hole: serial.names.fresh(wish, f"{serial.name}_{wish}") for hole, wish in _WISHES.items()}
        )
        self._helpers = [] if is_there else [_utilities(self._own).replace("    ", self._style.indent)]
        asked = {each.counts: each.name for each in serial.parameters if each.counts}
        self._counts = {name: asked.get(name) or serial.names.fresh(f"{name}_count") for name in extents.all}
        self._copies = {name: serial.names.fresh(f"{name}_device", f"{name}_on_device") for name in extents.all}

    def result(self, launcher: str) -> Wrapper:
        serial, check, arrays = self._serial, self._own["check"], self._extents.all
        arguments = [self._copies.get(each.name, each.name) for each in serial.parameters]
        result = serial.arrays[serial.result] if serial.result else None
        lines = (
            *serial.prologue,
            *([f"{result.type} {result.name};"] if result else ()),
            *(
                f"const {each.type} {each.name} = {each.host};"
                for each in serial.scalars.values()
                if each.host not in ("", each.name)
            ),
            *(line for each in arrays.values() for line in self._copy_in(each)),
            *listed(f"{check}({launcher}", [*arguments, "nullptr"], ");", self._style.indent, self._style.indent).split(
                "\n"
            ),
            f"{check}(cudaStreamSynchronize(nullptr));",
            *(
                f"{self._own['from_device']}({each.array.host}, {self._copies[name]}, {self._count(each)});"
                for name, each in arrays.items()
                if each.is_written
            ),
            *(f"{check}(cudaFree({each}));" for each in self._copies.values()),
            *(f"return {name};" for name in (serial.result, serial.returned) if name),
        )
        return Wrapper(tuple(self._helpers), lines)

    def _is_plain(self, extent: Extent) -> bool:
        """Its count is short enough to be written twice, and nothing else needs it."""
        is_asked = any(each.counts == extent.array.name for each in self._serial.parameters)
        is_short = (
            extent.array.length or isinstance(extent.count, Name) or (extent.count and extent.count.whole is not None)
        )
        return bool(is_short) and not extent.inspection and not is_asked

    def _count(self, extent: Extent) -> str:
        return self._value(extent) if self._is_plain(extent) else self._counts[extent.array.name]

    def _value(self, extent: Extent) -> str:
        return extent.array.length or text_of(_on_host(extent.count or ZERO))

    def _copy_in(self, extent: Extent) -> Iterator[str]:
        array = extent.array
        if extent.inspection:
            yield f"const long long {self._counts[array.name]} = {self._inspector(extent)};"
        elif not self._is_plain(extent):
            yield f"const long long {self._counts[array.name]} = {self._value(extent)};"
        is_read = extent.is_read and array.name != self._serial.result
        call = f"{self._own['to_device']}({array.host}, {self._count(extent)}{'' if is_read else ', false'})"
        yield f"{array.type.base}* {self._copies[array.name]} = {call};"

    def _inspector(self, extent: Extent) -> str:
        """Adds the function that finds the count, and gives its call."""
        serial, name = self._serial, extent.array.name
        count = Name(self._counts[name])
        found = rewritten(
            self._extents.inspection(extent, count.text),
            lambda node: Jump("return", count) if node == Jump("return") else None,
        )
        body = serial_body(
            replace(serial, body=(Declare(LONG, count.text, extent.count), *found, Jump("return", count)))
        )
        body = _on_host(
            tuple(
                each
                for each in body
                if not (isinstance(each, Declare) and each.name in serial.handles.keys() - names(body))
            )
        )
        given = [each for each in serial.parameters if each.name in names(body) and not each.counts]
        function = serial.names.fresh(f"{serial.name}_length_of_{name}")
        comment = f"// Nothing says how long `{name}` is, so this finds how far the data reaches into it."
        parameters = declarations_of(given, {each.name for each in given if not each.type.is_const})
        self._helpers.append(function_text(f"static long long {function}", parameters, body, self._style, [comment]))
        return f"{function}({', '.join(each.host for each in given)})"


def _on_host(tree: SameTree) -> SameTree:
    def change(node: Node) -> Expr | None:
        is_extreme = isinstance(node, Call) and node.name in ("min", "max")
        return (
            Call(Name(f"std::{node.name}<long long>"), node.arguments)
            if isinstance(node, Call) and is_extreme
            else None
        )

    return mapped(tree, change)
