"""Runs sampled blocks, and of each long loop only a few weighted trips."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from warpwise.emulator.budget import StepBudget
from warpwise.emulator.flow import Block
from warpwise.emulator.machine import Machine
from warpwise.emulator.profiling.loops import Loop
from warpwise.emulator.profiling.plan import plan_of
from warpwise.emulator.profiling.searching import SearchedTest, steady_trips
from warpwise.emulator.profiling.weights import Trip, Weights
from warpwise.emulator.semantics.table import steps_of
from warpwise.emulator.threads import WARP, Lanes
from warpwise.emulator.values import PTX_DTYPES, Array, reinterpret

_SAMPLES_IF_EVEN = 1
_SAMPLES = 4
# A loop that data can end is jumped only once no lane has left for this many trips.
_QUIET_TRIPS = 64
# Once a loop has taken this share of the budget, we stop waiting for data to end it.
_PATIENCE = 0.1
_TRIPS_IF_IMPATIENT = 3
# A trip that takes this share of the budget is sampled once.
_COSTLY_TRIP = 0.01
_GOLDEN_RATIO = 0.6180339887


@dataclass(frozen=True)
class _State:
    """A loop just after a trip."""

    counters: dict[str, Array]
    gaps: list[Array]
    trip: Trip


class Sampler:
    def __init__(self, machine: Machine, weights: Weights, budget: StepBudget) -> None:
        self._machine = machine
        self._weights = weights
        self._budget = budget
        self._plan = plan_of(machine.program)
        self._steps = steps_of(machine.program)
        self._jitter = 0.0
        self.runs: dict[int, Array] = {}
        """For each block of the program, how often each sampled warp runs it."""
        self.thread_runs: dict[int, Array] = {}
        self.entries: dict[int, Array] = {}
        self.unfinished: set[Loop] = set()

    def run(self) -> None:
        self._run_between(0, len(self._machine.program.blocks))

    def _run_between(self, first: int, end: int) -> None:
        pending = self._machine.pending
        while (index := min((index for index in pending if first <= index < end), default=None)) is not None:
            if loop := self._plan.loops.get(index):
                self._run_loop(loop)
            else:
                self._run_block(self._machine.program.blocks[index])

    def _run_block(self, block: Block) -> None:
        machine, index = self._machine, block.index
        self._budget.charge(machine.program, block, self._plan.steps[index], machine.threads.width)
        machine.enter(block)
        warps, repeats = machine.lanes.warps, self._weights.repeats
        self.runs[index] = self.runs.get(index, 0) + (warps != 0) * repeats
        self.thread_runs[index] = self.thread_runs.get(index, 0) + np.bitwise_count(warps) * repeats
        self._steps.run(self._plan.to_run[index], machine)
        machine.leave(block, machine.lanes)

    def _run_trip(self, loop: Loop, lanes: Lanes, trip: Trip) -> Lanes | None:
        """Returns the lanes that go round again."""
        self._machine.send(loop.header, lanes)
        with self._weights.inside(trip):
            self._run_block(loop.header)
            self._run_between(loop.header.index + 1, loop.latch.index)
        return self._machine.pending.pop(loop.latch.index, None)

    def _run_loop(self, loop: Loop) -> None:
        index = loop.header.index
        lanes = self._machine.pending.pop(index)
        if loop in self._plan.grid_waits:
            self._machine.send(loop.exit, lanes)
            return
        self.entries[index] = self.entries.get(index, 0) + (lanes.warps != 0) * self._weights.repeats
        has_jumped = self._run_trips(loop, lanes)
        self._weights.passes += has_jumped or not self._weights.trips

    def _run_trips(self, loop: Loop, lanes: Lanes | None) -> bool:
        """Returns whether any trips were jumped over."""
        states = [self._state(loop, Trip())]
        deadline = self._budget.spent + _PATIENCE * self._budget.limit * (loop not in self.unfinished)
        has_jumped, quiet_trips, wait, late_trips = False, 0, 0, 0
        while lanes:
            trip, before, spent = Trip(), lanes.count, self._budget.spent
            lanes = self._run_trip(loop, lanes, trip)
            states = [*states[-2:], self._state(loop, trip)]
            quiet_trips = quiet_trips + 1 if lanes and lanes.count == before else 0
            late_trips += loop.is_open_ended and self._budget.spent > deadline
            is_overdue = late_trips >= _TRIPS_IF_IMPATIENT
            wait -= 1
            is_waiting = wait > 0 or (loop.has_other_exits and quiet_trips < _QUIET_TRIPS)
            if not lanes or len(states) < 3 or (is_waiting and not is_overdue):
                continue
            trips = self._steady_trips(loop, lanes, states)
            if is_overdue:
                self.unfinished.add(loop)
            samples = 0 if trips is None else self._samples(loop, lanes, trips, self._budget.spent - spent)
            if trips is not None and trips.max() > samples:
                lanes = self._jump(loop, lanes, trips, states, samples)
                has_jumped, states = True, [self._state(loop, trip)]
            elif is_overdue and (trips is None or has_jumped):
                self._weights.stale |= loop.stale_after_jump | loop.counters.keys()
                self._machine.send(loop.exit, lanes)
                break
            else:
                wait = _SAMPLES + 1
        return has_jumped

    def _state(self, loop: Loop, trip: Trip) -> _State:
        registers = self._machine.registers
        counters = {name: reinterpret(registers[name], PTX_DTYPES[kind]) for name, kind in loop.counters.items()}
        return _State(counters, [test.gap(registers) for test in loop.exit_tests], trip)

    def _steady_trips(self, loop: Loop, lanes: Lanes, states: list[_State]) -> Array | None:
        """For each lane, the coming trips in which no exit test changes. None if that cannot be told."""
        if any(self._is_uneven(name, lanes, states) for name in loop.tested_counters):
            return None
        trips = np.full(1, np.inf)
        for test, earlier, later in zip(loop.exit_tests, states[1].gaps, states[2].gaps, strict=True):
            trips = np.minimum(trips, test.steady_trips(earlier, later))
        for searched in loop.searched_tests:
            outcome_after = partial(self._outcome_after, searched, loop, lanes, states)
            trips = np.minimum(trips, steady_trips(outcome_after, outcome_after(np.full(1, -1.0)), lanes.mask))
        return None if lanes.where(np.isinf(trips)) else np.where(lanes.mask, trips, 0)

    def _outcome_after(self, test: SearchedTest, loop: Loop, lanes: Lanes, states: list[_State], trips: Array) -> Array:
        machine = self._machine
        trial = Machine(machine.program, machine.threads, machine.environment)
        trial.registers.update(machine.registers)
        trial.lanes = lanes
        for name in loop.tested_counters:
            trial.registers[name] = _ahead(name, trips, states)
        self._budget.charge(machine.program, loop.header, len(test.instructions), machine.threads.width)
        self._steps.run(list(test.instructions), trial)
        return trial.registers[test.predicate]

    @staticmethod
    def _is_uneven(counter: str, lanes: Lanes, states: list[_State]) -> bool:
        first, second, third = (state.counters[counter] for state in states)
        earlier, later = second - first, third - second
        is_even = np.isclose(earlier, later, rtol=0.01, atol=0) if later.dtype.kind == "f" else earlier == later
        return lanes.where(~is_even) is not None

    def _samples(self, loop: Loop, lanes: Lanes, trips: Array, trip_steps: float) -> int:
        is_even = np.ptp(lanes.pick(trips)) <= 1 and (
            loop.is_straight or trip_steps > _COSTLY_TRIP * self._budget.limit
        )
        return _SAMPLES_IF_EVEN if is_even else _SAMPLES

    def _jump(self, loop: Loop, lanes: Lanes, trips: Array, states: list[_State], samples: int) -> Lanes | None:
        """Stands a few trips in for all the steady ones, and leaves each lane just before its first other trip."""
        warp_trips = trips.reshape(-1, WARP).max(axis=1)
        states[2].trip.novelty = trips + 1
        uneven = {name for name in loop.counters if self._is_uneven(name, lanes, states)}
        self._weights.stale |= loop.stale_after_jump | uneven
        even = loop.counters.keys() - uneven
        remaining: Lanes | None = lanes
        for sample in range(samples):
            self._jitter = (self._jitter + _GOLDEN_RATIO) % 1
            ahead = np.floor(warp_trips * (sample + self._jitter) / samples).repeat(WARP)
            if remaining and (sampled := remaining.where(ahead < trips)):
                self._advance(sampled, ahead, states, even)
                self._machine.send(loop.latch, remaining.where(~sampled.mask))
                remaining = self._run_trip(loop, sampled, Trip(warp_trips / samples, novelty=None))
        if remaining:
            self._advance(remaining, trips, states, even)
        return remaining

    def _advance(self, lanes: Lanes, trips: Array, states: list[_State], counters: set[str]) -> None:
        for name in counters:
            self._machine.merge(name, _ahead(name, trips, states), lanes.mask)


def _ahead(counter: str, trips: Array, states: list[_State]) -> Array:
    earlier, now = states[1].counters[counter], states[2].counters[counter]
    return np.asarray(now + (now - earlier) * trips.astype(np.int64).astype(now.dtype))
