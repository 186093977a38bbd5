"""What the model is shown of a function, and its answer as the device side of a port."""

from warpwise.domain.errors import InputError
from warpwise.ir.nodes import Declare
from warpwise.ir.printing import Printer, text_of
from warpwise.port.drafting import Drafting
from warpwise.port.flattening import count_of
from warpwise.port.launching import STREAM, DeviceSide, Written, declarations_of, helper_texts
from warpwise.port.reference import serial_body
from warpwise.port.writing import function_text
from warpwise.source.declarations import split_declarations
from warpwise.source.tokens import text_at, tokenize

_HOST_CALLS = frozenset({
    "cudaMallocAsync", "cudaFreeAsync", "cudaMemsetAsync", "cudaMemcpyAsync", "cudaGetLastError", "min", "max", "swap",
    "sizeof", "dim3", "if", "for", "while", "return", "static_cast", "int", "size_t", "unsigned", "float", "double",
})  # fmt: skip


def shown_function(drafting: Drafting) -> str:
    serial = drafting.lowered.serial
    own = [Declare(each.type, each.name, None, (count_of(each),)) for each in serial.temporaries]
    parameters = declarations_of(serial.parameters, drafting.written)
    constants = [f"// {name} is {text_of(value)}" for name, value in serial.context.constants.items()]
    function = function_text(f"void {serial.name}", parameters, (*own, *serial_body(serial)), serial.context.style)
    return "\n\n".join(filter(None, ("\n".join(constants), *helper_texts(serial), function)))


def launcher_head(drafting: Drafting) -> str:
    parameters = (*declarations_of(drafting.lowered.serial.parameters, drafting.written), STREAM)
    return f"cudaError_t {drafting.launcher}({', '.join(map(Printer().declaration, parameters))})"


def device_side_from(code: str, drafting: Drafting) -> DeviceSide:
    """Raises InputError for host code that verification would not look at, since the user is to run it."""
    tokens, serial = tokenize(code), drafting.lowered.serial
    if any(each.text == "#" and text_at(tokens, at + 1) != "pragma" for at, each in enumerate(tokens)):
        raise InputError("it has a preprocessor directive")
    kernels, has_launcher = [], False
    for each in split_declarations(tokens):
        own, name = tokens[each.start : each.end], each.head.names[0].text if each.head.names else ""
        if each.problem:
            raise InputError(each.problem.message)
        if each.is_kernel:
            kernels.append(Written(name, "", "model", None))
        elif name == drafting.launcher:
            head = [one.text for one in tokenize(launcher_head(drafting))]
            if [one.text for one in own[: len(head)]] != head:
                raise InputError(f"the launcher's head must be {launcher_head(drafting)}")
            calls = (
                own[at].text
                for at in range(len(head), len(own))
                if own[at].kind == "name" and text_at(own, at + 1) == "(" and text_at(own, at - 1) != "dim3"
            )
            if other := next((call for call in calls if call not in _HOST_CALLS), None):
                raise InputError(f"the launcher may not call {other}")
            has_launcher = True
        elif "__device__" not in each.head.words and not (
            each.head.is_constant and all(one.text != "(" for one in own)
        ):
            raise InputError(f"`{name}` is host code, and only the launcher may be")
    if not (kernels and has_launcher):
        raise InputError("it needs at least one kernel, and the launcher")
    return DeviceSide(drafting.launcher, "\n\n".join((*helper_texts(serial), code)), tuple(kernels))
