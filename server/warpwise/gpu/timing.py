"""Time launches the way the corpus was timed, and keep only the times taken while the GPU was ours alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from warpwise.domain.measurement import Duel, Measurement
from warpwise.gpu.filling import size_bytes
from warpwise.gpu.guest import Guest
from warpwise.gpu.outputs import Reference
from warpwise.gpu.samples import Samples, speedup
from warpwise.gpu.stage import Stage, Subject, Variant
from warpwise.gpu.stopwatch import Stopwatch

# Clocks take tens of milliseconds of work to rise from idle.
_WARM_UP_LAUNCHES = 100
_WARM_UP_US = 50_000
_ROUND_SAMPLES = 10
_ROUND_US = 50_000
_FEWEST_SAMPLES = 3
_FEWEST_PAIRS = 7
_MOST_SAMPLES = 100
_SAMPLING_US = 200_000


def measure(guest: Guest, variant: Variant, expected_us: float | None) -> Measurement:
    stage = Stage(guest.driver, [variant])
    guest.require_short(expected_us or 0, "is forecast to take")
    with _staged(guest, stage, 0) as (stopwatch, subjects):
        _first_run(guest, stopwatch, subjects[0])
        (samples,) = _sample(stopwatch, subjects, _FEWEST_SAMPLES)
    return samples.measurement(guest.device.key)


def compare(guest: Guest, variants: Sequence[Variant], tolerance: float | None, expected_us: float | None) -> Duel:
    stage = Stage(guest.driver, variants)
    guest.require_short(expected_us or 0, "is forecast to take")
    compared = [stage.buffers[name] for name in variants[0][1].buffers]
    with _staged(guest, stage, sum(map(size_bytes, compared))) as (stopwatch, subjects):
        original, candidate = subjects
        _first_run(guest, stopwatch, original)
        reference = Reference(stage, original, compared, tolerance)
        difference, unchecked = reference.judge(candidate, stopwatch)
        before, after = _sample(stopwatch, subjects, _FEWEST_PAIRS)
    key = guest.device.key
    return Duel(before.measurement(key), after.measurement(key), speedup(before, after), difference, unchecked)


@contextmanager
def _staged(guest: Guest, stage: Stage, extra_bytes: int) -> Iterator[tuple[Stopwatch, list[Subject]]]:
    """No buffer is allocated until the GPU is quiet: whoever is using it may need the memory."""
    with guest.turn():
        stopwatch = Stopwatch(guest)
        stopwatch.wait_until_quiet()
        guest.require_memory(stage.needed_bytes + stopwatch.flush_bytes + extra_bytes)
        stopwatch.flush_with(stage.allocate(stopwatch.flush_bytes))
        yield stopwatch, stage.set_up()
        stage.release()
        stopwatch.close()


def _first_run(guest: Guest, stopwatch: Stopwatch, subject: Subject) -> None:
    """A launch that proves too long is not repeated, whatever was forecast."""
    guest.require_short(subject.timed(stopwatch.run), "took")


def _sample(stopwatch: Stopwatch, subjects: Sequence[Subject], fewest: int) -> list[Samples]:
    """In rounds. One counts only if the GPU was quiet both before it and after it."""
    kept = [Samples() for _ in subjects]
    _get_ready(stopwatch, subjects)
    while not _is_enough(kept, fewest):
        fresh = _round(stopwatch, subjects, len(kept[0].cold))
        if not stopwatch.is_quiet():
            _get_ready(stopwatch, subjects)
            continue
        for samples, more in zip(kept, fresh, strict=True):
            samples.cold += more.cold
            samples.warm += more.warm
    return kept


def _get_ready(stopwatch: Stopwatch, subjects: Sequence[Subject]) -> None:
    while True:
        stopwatch.wait_until_quiet()
        spent_us, launches = 0.0, 0
        while launches < _WARM_UP_LAUNCHES and spent_us < _WARM_UP_US:
            spent_us += subjects[launches % len(subjects)].timed(stopwatch.cold)
            launches += 1
        if stopwatch.is_quiet():
            return


def _round(stopwatch: Stopwatch, subjects: Sequence[Subject], first: int) -> list[Samples]:
    fresh = [Samples() for _ in subjects]
    turns = list(zip(subjects, fresh, strict=True))
    for number in range(first, first + _ROUND_SAMPLES):
        # Each goes first as often as the other.
        for subject, samples in turns[:: -1 if number % 2 else 1]:
            samples.cold.append(subject.timed(stopwatch.cold))
            samples.warm.append(subject.timed(stopwatch.warm))
        if _spent_us(fresh) >= _ROUND_US:
            break
    return fresh


def _is_enough(kept: Sequence[Samples], fewest: int) -> bool:
    count = len(kept[0].cold)
    is_spent = count >= _MOST_SAMPLES or _spent_us(kept) >= _SAMPLING_US * len(kept)
    return count >= fewest and (is_spent or all(samples.has_settled() for samples in kept))


def _spent_us(taken: Sequence[Samples]) -> float:
    return sum(sum(samples.cold) + sum(samples.warm) for samples in taken)
