"""The statements around a kernel's launch, taken together as one sequence."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from tree_sitter import Node

from warpwise.domain.errors import UnsupportedError
from warpwise.domain.launch import Buffer, Scalar, Size
from warpwise.domain.sequence import Allocation, LaunchSequence, launches_in
from warpwise.source.syntax import line_of
from warpwise.source.tokens import tokenize
from warpwise.workload.arrival import Journey
from warpwise.workload.context import Workload
from warpwise.workload.memories import Memories
from warpwise.workload.program import program_of
from warpwise.workload.recording import Recorder
from warpwise.workload.sequence import SequenceWorkload, sequence_of
from warpwise.workload.state import Bindings
from warpwise.workload.statements import Jump
from warpwise.workload.terms import Term


class Passage(SequenceWorkload):
    """It is reached as the workload's launch is. A rewritten one takes its sizes and buffers from its `original`."""

    def __init__(self, workload: Workload, statements: Sequence[Node], original: "Passage | None" = None) -> None:
        assert workload.site and workload.site.function
        super().__init__(workload.source, workload.site.function, line_of(statements[0]), workload.request.device)
        self.workload, self._original = workload, original
        self._first = first = original.workload if original else workload
        self.sizes, self.check, self.tolerance = first.sizes, first.check, first.tolerance
        self.names, self.origins = first.names, first.origins
        self._statements = [self._term_of(each) for each in statements]
        self._given: dict[tuple[object, ...], dict[str, Buffer]] = {}

    def allows(self, size: Size) -> bool:
        return self._first.allows(size)

    def holds(self, workload: Workload) -> bool:
        at_byte = workload.site.node.start_byte if workload.site and workload.source is self.source else -1
        return any(at_byte in each.span for each in self._statements)

    def _term_of(self, statement: Node) -> Term:
        span = range(statement.start_byte, statement.end_byte)
        term = next((each for each in self.workload.route.legs[-1].function.body.walk() if each.span == span), None)
        if term is None:
            raise UnsupportedError("this statement cannot be followed", self.source.path, line_of(statement))
        return term

    def _bindings(self, size: Size) -> Bindings:
        own, first = self.workload.naming.bindings(size), self._first.naming.bindings(size)
        return replace(first, values={**own.values, **first.values})

    def _record(self, recorder: Recorder, size: Size) -> LaunchSequence | None:
        route = self.workload.route
        journey = Journey(route.program or program_of(self.source), self.device, recorder.bindings)
        journey.approach(route, self._statements[0])
        namings = self.workload.naming, self._first.naming
        if any(naming.decides(root) for roots in journey.obstacles for root in roots for naming in namings):
            return None
        known = self._original._buffers_at(size) if self._original else self.workload.buffers_at(size)
        if not known:
            return None
        recorder.require_written_out(route.legs[-1].function)
        recorder.frame, recorder.globals = journey.frame, journey.globals
        given = self._first.arguments_at(size)
        recorder.memories = Memories(
            recorder, given.spec, given.size, True, given.assumed, given.varying, given.has_grown,
            known=known, is_closed=self._original is not None,
        )  # fmt: skip
        try:
            for statement in self._statements:
                recorder.run(statement)
        except Jump:
            pass
        self._given[tuple(size.items())] = recorder.memories.given
        self._require_new(recorder)
        return _with_scalars(sequence_of(recorder, self.workload.kernel.qualified_name, (), None))

    def _require_new(self, recorder: Recorder) -> None:
        """Memory that was allocated before these statements is scratch only if the original's host has none such."""
        allocated = {each.action.target.name for each in recorder.operations if isinstance(each.action, Allocation)}
        for memory, buffer in recorder.memories.temporaries.items():
            name = (memory.name or "").partition(".")[0]
            if buffer.name not in allocated and name in self._original_words:
                raise UnsupportedError(f"the candidate uses `{memory.name}` here, and the original does not")
            if buffer.name not in allocated and name not in self._freed_names:
                # It leaks, or is kept for a later call that may need more.
                raise UnsupportedError(f"the candidate allocates `{memory.name}` and is not seen to free it")

    @cached_property
    def _freed_names(self) -> set[str]:
        terms = (term for leg in self.workload.route.legs for term in leg.function.body.walk())
        return {each.text for term in terms if term.text.startswith("cudaFree") for each in term.walk()}

    @cached_property
    def _original_words(self) -> set[str]:
        return {token.text for file in {self._first.caller, self._first.source} for token in tokenize(file.text)}

    def _buffers_at(self, size: Size) -> dict[str, Buffer]:
        if tuple(size.items()) not in self._given:
            self.launch(size)
        return self._given.get(tuple(size.items()), {})


def _with_scalars(sequence: LaunchSequence) -> LaunchSequence:
    """Those of its launches are listed, and each buffer has everywhere the role that its last use widened it to."""
    leaves = (leaf for launch, _ in launches_in(sequence) for leaf in launch.leaves())
    scalars = {leaf.name: leaf for leaf in leaves if isinstance(leaf, Scalar)}
    final = sequence.buffers
    settled = sequence.with_buffers(lambda each: replace(each, role=final[each.name].role))
    return replace(settled, arguments=(*settled.arguments, *scalars.values()))
