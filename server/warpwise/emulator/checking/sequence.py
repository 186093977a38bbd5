"""One checked sequence: its operations in turn, on memory that lasts from one to the next."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from warpwise.domain.errors import StepLimitError, UnsupportedError
from warpwise.domain.launch import TYPE_BYTES, Buffer, Launch
from warpwise.domain.sequence import Allocation, Clear, Copy, LaunchSequence, Operation, Release, all_buffers
from warpwise.domain.verdict import Fault, FaultKind
from warpwise.emulator.checking.execution import UNDISTURBED, Disturbance, Execution, LaunchRun, with_garbage_traced
from warpwise.emulator.checking.memory import FaultError
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.program import Program
from warpwise.emulator.values import PTX_DTYPES, PTX_TYPES, Array

STEPS_PER_OPERATION = 150
_BYTES_PER_STEP = 4096


def execute_sequence(
    programs: Mapping[str, Program],
    sequence: LaunchSequence,
    contents: Mapping[str, Array],
    step_limit: float,
    disturbance: Disturbance = UNDISTURBED,
) -> Execution:
    """`programs` is by each launch's `kernel`. The result holds no temporaries."""
    assert not sequence.is_abridged
    return with_garbage_traced(partial(_SequenceRun, programs, sequence, contents), step_limit, disturbance)


def stray_transfer(operation: Operation) -> Fault | None:
    """A fill or a copy that leaves a buffer whose length is known."""
    if not isinstance(action := operation.action, Clear | Copy):
        return None
    return next(filter(None, (_stray(each, action.size_bytes, operation) for each in operation.buffers)), None)


def _stray(buffer: Buffer, size_bytes: int, operation: Operation) -> Fault | None:
    room = None if buffer.count is None else (buffer.count - buffer.offset) * TYPE_BYTES[buffer.type]
    if buffer.offset >= 0 and (room is None or size_bytes <= room):
        return None
    what = f"the {size_bytes} bytes from `{buffer.name}[{buffer.offset}]` on do not fit its {buffer.count} elements"
    return Fault("out_of_bounds", what, operation.line)


class _SequenceRun:
    def __init__(
        self,
        programs: Mapping[str, Program],
        sequence: LaunchSequence,
        contents: Mapping[str, Array],
        limit: float,
        disturbance: Disturbance,
    ) -> None:
        self.undefined_reads: dict[Instruction, Fault] = {}
        self._programs, self._sequence, self._limit, self._disturbance = programs, sequence, limit, disturbance
        self._buffers = all_buffers(sequence)
        self._data: dict[str, Array] = {}
        self._undefined: dict[str, Array] = {}
        """255 for each byte that holds nothing yet, in the buffers that have any such."""
        for name, buffer in self._buffers.items():
            size_bytes = (buffer.count or 0) * TYPE_BYTES[buffer.type]
            self._data[name] = contents[name].view(np.uint8).copy() if buffer.fill else np.zeros(size_bytes, np.uint8)
            if not buffer.fill:
                self._undefined[name] = np.full(size_bytes, 255, np.uint8)
        self._freed: set[str] = set()
        self._saved: set[str] = set()
        """The temporaries that were copied bytes which the caller had left with nothing in them."""
        self._extents = dict.fromkeys(self._buffers, 0)
        self._prints: Counter[bytes] = Counter()
        self._thread_runs: Counter[Instruction] = Counter()
        self._culprits: tuple[Instruction, ...] = ()
        self._steps = 0.0

    def finish(self) -> Execution:
        try:
            for operation in self._sequence.operations:
                self._perform(operation)
        except FaultError as error:
            return self._results(error.fault)
        return self._results(None)

    def _perform(self, operation: Operation) -> None:
        touched = sum(len(self._data[each.name]) for each in operation.buffers)
        self._steps += STEPS_PER_OPERATION + touched / _BYTES_PER_STEP
        if self._steps > self._limit:
            raise StepLimitError("the sequence runs too long to emulate", line=operation.line)
        for buffer in operation.buffers:
            if buffer.name in self._freed:
                _fault("out_of_bounds", f"`{buffer.name}` is used after it has been freed", operation)
        match action := operation.action:
            case Launch():
                self._launch(action)
            case Clear():
                target = self._bytes_of(action.target, action.size_bytes, operation)
                self._data[action.target.name][target] = action.byte
                if action.target.name in self._undefined:
                    self._undefined[action.target.name][target] = 0
            case Copy():
                self._copy(action, operation)
            case Release():
                if action.target.offset:
                    _fault("out_of_bounds", f"a pointer into the middle of `{action.target.name}` is freed", operation)
                self._freed.add(action.target.name)
            case Allocation():
                pass

    def _launch(self, launch: Launch) -> None:
        program = self._programs[launch.kernel]
        run = LaunchRun(program, launch, self._data, self._limit - self._steps, self._disturbance, self._undefined)
        execution = run.finish()
        self._steps += execution.steps
        self._prints.update(execution.prints)
        self._thread_runs.update(execution.thread_runs)
        self.undefined_reads = run.undefined_reads | self.undefined_reads
        for storage in run.memory.storage.values():
            region = storage.region
            if region.buffer:
                self._data[region.name] = storage.data[: storage.size]
                self._extents[region.name] = max(self._extents[region.name], execution.extents[region.name])
                if storage.undefined is not None:
                    self._undefined[region.name] = storage.undefined[: storage.size]
            elif region.space == "global" and storage.tracker:
                reason = f"`{region.name}` has an initialiser and is written, which is not followed between launches"
                raise UnsupportedError(reason, program.path)
        if execution.fault:
            self._culprits = execution.culprits
            raise FaultError(execution.fault)

    def _copy(self, copy: Copy, operation: Operation) -> None:
        to, of = copy.target.name, copy.source.name
        source, target = (self._bytes_of(each, copy.size_bytes, operation) for each in (copy.source, copy.target))
        if to == of and abs(source.start - target.start) < copy.size_bytes:
            _fault("race", f"`{of}` is copied onto a part of itself", operation)
        undefined = self._undefined[of][source] if of in self._undefined else np.zeros(copy.size_bytes, np.uint8)
        if undefined.any():
            is_garbage = of not in self._sequence.buffers and of not in self._saved
            if is_garbage and to in self._sequence.buffers:
                index = (source.start + int(undefined.argmax())) // TYPE_BYTES[copy.source.type]
                _fault(
                    "uninitialized", f"`{of}[{index}]` is copied to `{to}` before anything is written there", operation
                )
            self._saved |= set() if is_garbage else {to}
            self._undefined.setdefault(to, np.zeros_like(self._data[to]))
        self._data[to][target] = self._data[of][source]
        if to in self._undefined:
            self._undefined[to][target] = undefined

    def _bytes_of(self, buffer: Buffer, size_bytes: int, operation: Operation) -> slice:
        width = TYPE_BYTES[buffer.type]
        start, end = buffer.offset * width, buffer.offset * width + size_bytes
        self._extents[buffer.name] = max(self._extents[buffer.name], -(-end // width))
        if fault := _stray(buffer, size_bytes, operation):
            raise FaultError(fault)
        return slice(start, end)

    def _results(self, fault: Fault | None) -> Execution:
        given = self._sequence.buffers
        buffers = {name: self._data[name].view(PTX_DTYPES[PTX_TYPES[each.type]]) for name, each in given.items()}
        masks = ((name, self._undefined[name]) for name in given if name in self._undefined)
        unwritten = {name: mask.view(f"u{TYPE_BYTES[given[name].type]}") != 0 for name, mask in masks}
        execution = Execution(buffers, unwritten, self._extents, self._prints, None, self._thread_runs, self._steps, ())
        return replace(execution, fault=fault, culprits=self._culprits)


def _fault(kind: FaultKind, message: str, operation: Operation) -> None:
    raise FaultError(Fault(kind, message, operation.line))
