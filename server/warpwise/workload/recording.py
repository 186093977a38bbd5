"""Following the host code, and writing down what it asks of the device."""

from collections.abc import Callable
from dataclasses import replace

from warpwise.domain.device import Device
from warpwise.domain.errors import StepLimitError
from warpwise.domain.kernel import CompiledKernel
from warpwise.domain.launch import Buffer, Launch
from warpwise.domain.sequence import Action, Allocation, Clear, Copy, Operation, Release
from warpwise.source.kernels import Kernel
from warpwise.workload.arguments import number
from warpwise.workload.arrival import Passed
from warpwise.workload.context import dim3_of, instance_name
from warpwise.workload.memories import Memories
from warpwise.workload.program import Program
from warpwise.workload.sites import KnownSite, sites_of
from warpwise.workload.state import Bindings
from warpwise.workload.strict import StrictJourney
from warpwise.workload.terms import Function, Term
from warpwise.workload.values import UNKNOWN, ZERO, Address, Number, Pointer, Unknown, Value

NARROW_GRID = 3

_HARMLESS = frozenset({
    "cudaGetLastError", "cudaPeekAtLastError", "cudaDeviceSynchronize", "cudaStreamSynchronize", "cudaGetErrorString",
    "cudaGetErrorName", "cudaFuncSetAttribute", "cudaFuncSetCacheConfig", "cudaEventRecord", "cudaGetDevice",
})  # fmt: skip
_DEVICE_COPIES = ("cudaMemcpyDeviceToDevice", "cudaMemcpyDefault")
_DEFAULT_STREAMS = ("cudaStreamDefault", "cudaStreamLegacy")
_STATEMENTS_PER_OPERATION = 25


class Recorder(StrictJourney):
    memories: Memories

    def __init__(
        self,
        program: Program,
        device: Device,
        bindings: Bindings,
        compile: Callable[[Kernel, str], CompiledKernel],
        limit: int,
    ) -> None:
        super().__init__(program, device, bindings)
        self.operations: list[Operation] = []
        self.cap: int | None = None
        """A most blocks that the host allows a grid. It is cut to a few, so that threads go round their loops again."""
        self.statements_left = _STATEMENTS_PER_OPERATION * limit
        self._compile = compile
        self._limit = limit
        self._sites = sites_of(program.source)

    def run(self, term: Term) -> None:
        if site := self._sites.by_statement.get(term):
            self.at_byte = term.span.start
            self._record_launch(site)
        elif self.cap and term.kind == "if" and term.parts[1].is_one_assignment:
            super().run(self._narrowed(term))
        else:
            super().run(term)

    def evaluate(self, term: Term) -> Value:
        if term.kind == "launch":
            self.refuse(
                "this launch cannot be followed: write it out as a statement, with its kernel's source in sight"
            )
        if self.cap and (term.kind == "conditional" or (term.kind == "call" and term.text == "min")):
            return super().evaluate(self._narrowed(term))
        return super().evaluate(term)

    def enter(self, function: Function, call: Term, *, named: bool) -> list[Value]:
        self.require_written_out(function)
        return super().enter(function, call, named=named)

    def require_written_out(self, function: Function) -> None:
        if line := self._sites.hidden.get(function.name):
            self.refuse(f"the launch on line {line} is not a plain `<<<...>>>` statement, so it cannot be followed")

    def call(self, term: Term) -> Value:
        name, parts = term.text.removesuffix("Async"), term.parts
        is_async = name != term.text
        match name, len(parts):
            case "cudaMalloc", 2 | 3:
                self._allocate(term, is_async)
            case "cudaFree", 1 | 2:
                if not isinstance(pointer := self.evaluate(parts[0]), Number):
                    self._record(Release(self.memories.released(pointer), is_async), parts[1:])
            case "cudaMemset", 3 | 4:
                byte, size_bytes = (self._integer(each, f"an argument of {term.text}") for each in parts[1:3])
                if size_bytes:
                    self._record(Clear(self._buffer(parts[0], False), byte % 256, size_bytes), parts[3:])
            case "cudaMemcpy", 4 | 5 if parts[3].text in _DEVICE_COPIES:
                if size_bytes := self._integer(parts[2], f"the size of {term.text}"):
                    self._record(
                        Copy(self._buffer(parts[0], False), self._buffer(parts[1], True), size_bytes), parts[4:]
                    )
            case _ if name.startswith(("cudaMemcpy", "cudaMemset", "cudaMalloc")):
                self.refuse(f"`{term.text}` is not followed here: only fills and copies within the device's memory are")
            case _ if term.text not in _HARMLESS:
                return super().call(term)
        return ZERO

    def _call_unknown(self, term: Term) -> Value:
        """Such as a message, or an error check that is a macro around a call."""
        values = [self.evaluate(part) for part in term.parts]
        is_runtime = term.text.startswith("cuda") and not term.text.startswith("cudaCheck")
        if is_runtime or self.program.is_function(term.text) or any(isinstance(each, Pointer) for each in values):
            self.refuse(f"`{term.text}` may use the device, and what it does there cannot be followed")
        for value in values:
            if isinstance(value, Address):
                self.forget(value.cell)
        return UNKNOWN

    def _narrowed(self, term: Term) -> Term:
        """A choice of the lesser of two numbers, with the cap replaced wherever it is one of them."""

        def narrowed(part: Term) -> Term:
            if part.kind in ("name", "macro", "number", "cast") and part.is_pure:
                value = self.evaluate(part)
                is_cap = isinstance(value, Number) and value.value == self.cap
                return Term("number", number=Number(NARROW_GRID, "int")) if is_cap else part
            is_choice = part.kind in ("block", "assign") or part.text in ("<", "<=", ">", ">=")
            return replace(part, parts=tuple(map(narrowed, part.parts))) if is_choice else part

        return replace(term, parts=tuple(map(narrowed, term.parts)))

    def _allocate(self, term: Term, is_async: bool) -> None:
        place, size_bytes = self.evaluate(term.parts[0]), self._integer(term.parts[1], f"the size of {term.text}")
        if not isinstance(place, Address):
            self.refuse(f"cannot tell which pointer {term.text} sets")
        pointer = self.memories.allocated(place.cell, size_bytes)
        self.store(place.cell, pointer)
        self._record(Allocation(self.memories.buffer_at(pointer, is_read_only=False), is_async), term.parts[2:])

    def _integer(self, term: Term, what: str) -> int:
        value = self.evaluate(term)
        if not isinstance(value, Number):
            self.refuse(f"the sizes and scalars do not decide {what}")
        return int(value.value)

    def _buffer(self, term: Term, is_read_only: bool) -> Buffer:
        pointer = self.evaluate(term)
        if not isinstance(pointer, Pointer):
            self.refuse("this is not a pointer into the device's memory")
        return self.memories.buffer_at(pointer, is_read_only)

    def _record_launch(self, site: KnownSite) -> None:
        grid, block = (self._extents(name, term) for name, term in zip(("grid", "block"), site.shape, strict=False))
        shared_bytes = self._integer(site.shape[2], "the shared memory")
        frame = self.frame
        try:
            template, passed = self._launch(site.function.unpacked(site.call), site.call)
        finally:
            self.frame = frame
        self._require_known(grid, block, passed)
        name = instance_name(site.kernel, template, self)
        compiled = self._compile(site.kernel, name)
        arguments = self.memories.arguments(passed, compiled.parameters)
        variables = tuple(self.memories.variable(each, {}) for each in compiled.variables)
        launch = Launch(
            name, dim3_of(grid, "the grid"), dim3_of(block, "the block"), shared_bytes, arguments, variables
        )
        self._record(launch, site.shape[3:], site.line)

    def _require_known(self, grid: tuple[Value, ...], block: tuple[Value, ...], passed: tuple[Passed, ...]) -> None:
        values = [("the grid", each) for each in grid] + [("the block", each) for each in block]
        values += [(f"argument `{name}`", value) for each in passed for _, name, _, value in each.leaves]
        for what, value in values:
            if isinstance(value, Unknown) and value.problem:
                number(value, what)
            if isinstance(value, Unknown) or isinstance(getattr(value, "offset_bytes", None), Unknown):
                self.refuse(f"the sizes and scalars do not decide {what} of this launch")

    def _record(self, action: Action, stream: tuple[Term, ...], line: int | None = None) -> None:
        if self.journal is not None:
            self.refuse("the sizes and scalars do not decide whether the host comes here")
        if len(self.operations) == self._limit:
            message = f"the host queues over {self._limit:,} operations, which is the most that is followed"
            raise StepLimitError(message, self.program.source.path, self.line)
        named = self._stream(stream[0]) if stream else None
        self.operations.append(Operation(action, line or self.line, named, self.repeats))

    def _stream(self, term: Term) -> str | None:
        value = self.evaluate(term)
        if term.text in _DEFAULT_STREAMS or (isinstance(value, Number) and value.value == 0):
            return None
        if isinstance(value, Unknown) and value.copy_of:
            return value.copy_of.name
        if term.kind != "call" or term.parts:
            self.refuse("cannot tell which stream this is")
        return f"{term.text}()"
