"""The model's attempts at a function that the analysis gave up on."""

from collections.abc import Callable
from math import prod
from time import monotonic

from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.domain.sequence import launches_in
from warpwise.domain.verdict import Verdict
from warpwise.engine.port_checks import Version
from warpwise.ir.nodes import WARP
from warpwise.model.porting import code_in, port_chat
from warpwise.model.protocol import LanguageModel
from warpwise.port.answers import device_side_from, launcher_head, shown_function
from warpwise.port.drafting import Draft, Drafting

_ATTEMPTS = 3
_LEAST_GAIN = 8
"""Over the function itself in one thread. A port that still has one thread do it all would pass verification."""


class PortWriter:
    def __init__(self, model: LanguageModel, seed: int, deadline: float) -> None:
        self._model, self._seed, self._deadline = model, seed, deadline
        self.calls = 0
        self.problem = "the time ran out"
        """Why the last attempt failed."""

    def write(
        self, drafting: Drafting, obstacle: str, version_of: Callable[[Draft], Version]
    ) -> tuple[Draft, Version, Verdict] | None:
        chat = port_chat(shown_function(drafting), obstacle, launcher_head(drafting))
        while self.calls < _ATTEMPTS and (left_s := self._deadline - monotonic()) > 0:
            self.calls += 1
            try:
                answer = chat.answer(self._model, self._seed, left_s)
            except WarpwiseError as error:
                self.problem = error.message
                return None
            try:
                draft = drafting.around(drafting.lowered.serial, device_side_from(code_in(answer), drafting))
                version = version_of(draft)
                return draft, version, _checked(version, version.with_text(draft.reference))
            except WarpwiseError as error:
                self.problem = error.message
            if answer in chat.refused:
                return None
            chat = chat.repairing(answer, self.problem)
        return None


def _checked(version: Version, reference: Version) -> Verdict:
    verdict = version.against(reference)
    if verdict.outcome != "equivalent":
        raise InputError(verdict.reason)
    # On our data a search may end at once, so one thread is also given a nanosecond for each of its statements.
    size = version.workload.spec.sizes[-1]
    serial_us = max(reference.forecasts[-1].total.time_us, version.work_at(size).statements / 1e3)
    sequence = version.launcher.sampled(size)
    threads = max((each.blocks * prod(each.block) for each, _ in launches_in(sequence)), default=0) if sequence else 0
    if threads <= WARP or serial_us < _LEAST_GAIN * version.forecasts[-1].total.time_us:
        raise InputError("it is hardly faster than one thread would be, so it does not share the work")
    return verdict
