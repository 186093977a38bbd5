"""Finds and reads the functions that a serial function calls."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from warpwise.domain.errors import WarpwiseError
from warpwise.ir.nodes import Body, Call, Function, Name, RawStmt, Stmt
from warpwise.ir.tree import find, names
from warpwise.port.declining import declined
from warpwise.port.locating import Located, functions_of
from warpwise.port.obstacles import check_no_chasing, check_no_io, own_parts
from warpwise.port.reading import Reader


@contextmanager
def in_file(path: str) -> Iterator[None]:
    """Gives the errors that know only their line their file."""
    try:
        yield
    except WarpwiseError as error:
        if error.path is not None:
            raise
        raise type(error)(error.message, path, error.line) from None


class Helpers:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._defined: dict[str, list[Located]] = {}
        for each in functions_of(reader.source):
            self._defined.setdefault(each.name, []).append(each)
        self.read: dict[str, tuple[Located, Function]] = {}
        """Each after those that it calls."""

    def follow(self, body: Body, callers: Sequence[str]) -> None:
        check_no_io(body, self._defined)
        check_no_chasing(body, self._reader.vocabulary.aliases)
        for statement in find(body, Stmt):
            if isinstance(statement, RawStmt) and (hidden := sorted(names(statement) & self._defined.keys())):
                raise declined(f"`{hidden[0]}` is called inside a construct that the port cannot read", statement)
            for call in find(own_parts(statement), Call):
                is_library = isinstance(call.callee, Name) and call.callee.text.startswith("std::")
                if call.name in self._defined and not is_library:
                    self._follow_call(call, statement, callers)

    def _follow_call(self, call: Call, statement: Stmt, callers: Sequence[str]) -> None:
        if call.name in callers:
            raise declined(f"`{call.name}` is recursive", statement)
        if call.name in self.read:
            return
        located, *overloads = self._defined[call.name]
        if overloads:
            raise declined(f"`{call.name}` is overloaded, and the port cannot tell which is called", statement)
        function = self._reader.function(located)
        with in_file(located.path):
            self.follow(function.body, (*callers, call.name))
        self.read[call.name] = located, replace(function, result=replace(function.result, qualifiers=()))
