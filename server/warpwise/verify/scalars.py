"""Other values for the scalars that do not follow from the sizes."""

from collections.abc import Iterator, Mapping

import numpy as np

from warpwise.domain.launch import FLOAT_TYPES, Launch, Scalar, Size
from warpwise.domain.sequence import widest_launches
from warpwise.verify.constants import new_constants
from warpwise.verify.host_code import HostCode
from warpwise.verify.pairing import Pairing
from warpwise.verify.sizes import launch_at, valid_launch
from warpwise.verify.trials import Result, Trial

_LARGEST_SCALAR = 1 << 20
_MOST_SINGLE_CHANGES = 12


def scalar_trials(pairing: Pairing, base: Result) -> Iterator[Trial]:
    """All the scalars changed at once, and then one at a time."""
    size = base.trial.size
    free = [scalar for scalar in base.original.launch.leaves() if isinstance(scalar, Scalar)]
    free = [scalar for scalar in free if _is_named(pairing, scalar, size) or _is_literal(pairing, scalar, size)]
    if not free:
        return
    yield _trial(pairing, size, {scalar: _nearby(scalar, position) for position, scalar in enumerate(free)})
    changes = [change for change in _branch_points(pairing, base) if change[0] in free]
    changes += [(scalar, 0) for scalar in free if scalar.type == "bool" and len(free) > 1]
    if any(HostCode(rival).has_branches for rival in pairing.rivals):
        changes += [(scalar, value) for scalar in free if _is_named(pairing, scalar, size) for value in (0, 1)]
    changes += [(scalar, -scalar.value) for scalar in free if scalar.type in FLOAT_TYPES and scalar.value]
    for scalar, value in list(dict.fromkeys(changes))[:_MOST_SINGLE_CHANGES]:
        yield _trial(pairing, size, {scalar: float(value) if scalar.type in FLOAT_TYPES else int(value)})


def is_out_of_domain(result: Result, base: Result) -> bool:
    """A scalar such as a radius or an epsilon means nothing below zero. Then results are not numbers, or all alike."""
    pairs = zip(base.original.launch.leaves(), result.original.launch.leaves(), strict=False)
    if not any(isinstance(a, Scalar) and isinstance(b, Scalar) and b.value < 0 < a.value for a, b in pairs):
        return False
    if result.comparison is None or result.candidate is None:
        return False
    expected, actual = (run.outputs() for run in (result.original, result.candidate))
    are_numbers = all(np.isfinite(values).all() for values in (*expected, *actual))
    return not are_numbers or all(len(values) > 1 and (values == values[0]).all() for values in expected)


def _trial(pairing: Pairing, size: Size, values: Mapping[Scalar, int | float]) -> Trial:
    """Named values change in the host code, so that what it derives from them follows."""
    named = {scalar.name: value for scalar, value in values.items() if scalar.name in pairing.original.names}
    literals = tuple((scalar, value) for scalar, value in values.items() if scalar.name not in named)
    return Trial({**size, **named}, "scalars", 1, literals)


def _nearby(scalar: Scalar, position: int) -> int | float:
    """Of the same sign, never 0 or 1, and unlike its neighbours."""
    if scalar.type == "bool":
        return int(not scalar.value)
    if scalar.type not in FLOAT_TYPES:
        return scalar.value + (2 + position if scalar.value >= 0 else -2 - position)
    factor = 0.83 - 0.03 * (position % 8)
    return float(np.float32(scalar.value * factor if scalar.value else factor / 2))


def _branch_points(pairing: Pairing, base: Result) -> Iterator[tuple[Scalar, int | float]]:
    """Where only the candidate compares a scalar with a number: that number, and one on the far side of it."""
    if base.candidate is None:
        return
    for launch in widest_launches(base.candidate.launch).values():
        for constant in new_constants(base.original.programs.values(), base.candidate.programs[launch.kernel]):
            is_near = constant.is_direct and abs(constant.value) <= _LARGEST_SCALAR
            if is_near and isinstance(scalar := launch.arguments[min(constant.parameters)], Scalar):
                yield scalar, constant.value
                step = abs(constant.value) / 2 if scalar.type in FLOAT_TYPES else 1
                yield scalar, constant.value + (step if scalar.value <= constant.value else -step)


def _is_named(pairing: Pairing, scalar: Scalar, size: Size) -> bool:
    is_free = scalar.name in pairing.original.names and not isinstance(size.get(scalar.name), int)
    return is_free and (scalar.type in FLOAT_TYPES or _is_fixed(pairing, scalar, size))


def _is_literal(pairing: Pairing, scalar: Scalar, size: Size) -> bool:
    """A float that both hosts pass as the same constant."""
    if scalar.type not in FLOAT_TYPES or scalar.name in pairing.original.names:
        return False
    rival = pairing.rival_at(size)
    if rival is None or not isinstance(rival.launch, Launch):
        return False
    return scalar in rival.launch.leaves() and _is_fixed(pairing, scalar, size)


def _is_fixed(pairing: Pairing, scalar: Scalar, size: Size) -> bool:
    doubled = {name: 2 * value + 1 for name, value in size.items()}
    launch = valid_launch(pairing.original, doubled) or launch_at(pairing.original, pairing.original.sizes[0])
    return launch is not None and scalar in launch.leaves()
