"""The function itself as a kernel of one thread, which is what a port is checked against."""

from dataclasses import replace

from warpwise.ir.building import code
from warpwise.ir.nodes import Body, Declare, Literal, Name, Node, RawStmt
from warpwise.ir.printing import text_of
from warpwise.ir.tree import rewritten
from warpwise.ir.types import Type
from warpwise.port.flattening import count_of, flattened
from warpwise.port.launching import declarations_of, helper_texts
from warpwise.port.serial import Parameter, Serial, Swap
from warpwise.port.writing import function_text


def serial_body(serial: Serial) -> Body:
    """With plain pointers for its arrays."""

    def pointer(name: str) -> Type:
        return replace(serial.arrays[name].type, pointers=1)

    def change(node: Node) -> Body | None:
        if not isinstance(node, Swap):
            return None
        kept = serial.names.fresh("swapped")
        return code(
            f"{pointer(node.first)} {kept} = {node.first}; {node.first} = {node.second}; {node.second} = {kept};"
        )

    handles = (Declare(pointer(name), name, Name(start)) for name, start in serial.handles.items())
    return flattened((*handles, *rewritten(serial.body, change)), serial.arrays, serial.scope)


def reference_text(serial: Serial, parameters: tuple[Parameter, ...], launcher: str) -> str:
    """`parameters` are the port's launcher's. The function has been lowered, and nothing more."""
    style, kernel = serial.context.style, serial.names.copy().fresh(f"{serial.name}_serial")
    own = (*parameters, *serial.temporaries)
    changeable = {each.name for each in own if not each.type.is_const}
    sizes = {each.name: f"({text_of(count_of(each))}) * sizeof({each.type.base})" for each in serial.temporaries}
    body = (
        *(Declare(Type(each.type.base, 1), each.name, Literal("nullptr")) for each in serial.temporaries),
        *(RawStmt(f"cudaMalloc(&{name}, {size});") for name, size in sizes.items()),
        RawStmt(f"{kernel}<<<1, 1>>>({', '.join(each.name for each in own)});"),
        *(RawStmt(f"cudaFree({name});") for name in sizes),
    )
    return "\n\n".join((
        *helper_texts(serial),
        function_text(f"__global__ void {kernel}", declarations_of(own, changeable), serial_body(serial), style),
        function_text(f"void {launcher}", declarations_of(parameters, changeable), body, style),
    ))  # fmt: skip
