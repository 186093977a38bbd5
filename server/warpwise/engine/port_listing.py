"""The functions of a file that a port can be asked for. It loads little, since an editor asks at every move."""

from warpwise.engine.loading import source_of
from warpwise.engine.ports import SerialFunction
from warpwise.engine.requests import Request
from warpwise.port.locating import candidates_in


def serial_functions(request: Request) -> tuple[SerialFunction, ...]:
    found = candidates_in(source_of(request))
    return tuple(SerialFunction(each.declaration.qualified_name, each.lines) for each in found)
