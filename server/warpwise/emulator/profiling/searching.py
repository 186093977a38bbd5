"""Finds when a loop's test changes where no formula tells, as with `tile / columns < rows` or `i * i <= n`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from warpwise.emulator.instruction import Instruction
from warpwise.emulator.values import Array

_MOST_TRIPS = 1 << 30
SEARCHABLE_OPCODES = frozenset({"add", "sub", "mov", "mul", "mad", "shl", "shr", "div", "cvt", "min", "max", "and"})
"""Those that rise or fall with a counter, and what the compiler builds a division from."""


@dataclass(frozen=True, eq=False)
class SearchedTest:
    """An ordering of two values that only the loop's counters move. It is taken to change its outcome once."""

    predicate: str
    instructions: tuple[Instruction, ...]
    """All that one trip runs to compute it, in order."""


def steady_trips(outcome_after: Callable[[Array], Array], last_outcome: Array, is_running: Array) -> Array:
    """For each lane, how many more trips give the last one's outcome. `outcome_after` skips trips and runs one."""
    same, changed = np.full(is_running.shape, -1.0), np.where(is_running, np.inf, 0.0)
    while (is_open := (changed - same > 1) & (same < _MOST_TRIPS)).any():
        tried = np.where(np.isinf(changed), 2 * same + 2, np.floor((same + changed) / 2))
        is_same = outcome_after(tried) == last_outcome
        same, changed = np.where(is_open & is_same, tried, same), np.where(is_open & ~is_same, tried, changed)
    return changed
