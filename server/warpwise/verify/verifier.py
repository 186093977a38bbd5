"""The verdict on a rewrite."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from warpwise.domain.errors import UnsupportedError
from warpwise.domain.verdict import Verdict
from warpwise.verify.assumptions import find_assumptions
from warpwise.verify.campaign import Campaign
from warpwise.verify.evidence import Evidence
from warpwise.verify.pairing import Pairing, pairings
from warpwise.verify.real_sizes import check_real_sizes
from warpwise.verify.runner import Runner
from warpwise.verify.surroundings import check_surroundings
from warpwise.verify.trials import Result
from warpwise.workload.sequence import SequenceWorkload
from warpwise.workload.workload import Workload

_SHRINK_STEPS = 60_000
_SMALL_VALUES = (1, 2, 3, 4, 5)


def verify(original: Sequence[Workload], candidate: Sequence[Workload], allow_lower_precision: bool = False) -> Verdict:
    """Every launch of the original is checked against the candidate's in the same place."""
    original, candidate = _as_written(original), _as_written(candidate)
    for side, workloads in (("original", original), ("candidate", candidate)):
        if guess := next((each.guess for each in workloads if each.guess), None):
            remedy = "a `// warpwise:` comment above the kernel can"
            return Verdict("undecided", f"no launch of the {side} that is in sight gives {guess}; {remedy}")
    return _judge(pairings(original, candidate, allow_lower_precision), Evidence(candidate), allow_lower_precision)


def verify_sequence(original: SequenceWorkload, candidate: SequenceWorkload, allow_lower_precision: bool) -> Verdict:
    """Buffers pair by name. Only what is left in those of the caller is compared, however it was made."""
    pairing = Pairing(original, [original], [candidate], allow_lower_precision)
    return _judge([pairing], Evidence([candidate]), allow_lower_precision)


def _judge(pairs: Iterable[Pairing], evidence: Evidence, allow_lower_precision: bool) -> Verdict:
    for pairing in pairs:
        try:
            if counterexample := _check(pairing, evidence):
                return Verdict("different", counterexample, evidence.numerics)
        except UnsupportedError as error:
            # Another launch may still show a difference.
            evidence.doubt(str(error))
    return evidence.verdict(allow_lower_precision)


def _as_written(workloads: Sequence[Workload]) -> list[Workload]:
    return [each for workload in workloads for each in workload.replaces or (workload,)]


def _check(pairing: Pairing, evidence: Evidence) -> str | None:
    """A counterexample, if there is one."""
    campaign = Campaign(pairing)
    runner = campaign.runner
    evidence.begin_launch(pairing.original)
    for result in campaign.run():
        evidence.add(result, pairing.rival_at(result.trial.size))
        if result.is_wrong or _rounds_too_coarsely(result, campaign):
            campaign.check_original()
            smallest = _shrink(result, runner)
            return f"{smallest.trial}, {smallest.difference and smallest.difference.message}"
    if runner.has_seen_original_fault or runner.lone_faults or not runner.kept:
        campaign.check_original()
    if runner.lone_faults:
        return runner.lone_faults[0]
    for doubt in campaign.doubts:
        evidence.doubt(doubt)
    if counterexample := check_real_sizes(runner, evidence) or check_surroundings(
        pairing, runner.kept, runner.compared
    ):
        return counterexample
    for assumption in find_assumptions(pairing, runner.kept):
        evidence.assume(assumption)
    return None


def _rounds_too_coarsely(result: Result, campaign: Campaign) -> bool:
    """On the workload's own terms only chance, such as a value on a bin's edge, excuses it. Chance does not repeat."""
    if result.difference is None or result.difference.cause != "candidate_rounding":
        return False
    if not campaign.is_on_workloads_terms(result):
        return False
    repeats = (campaign.runner.with_seed(result, seed) for seed in (1, 2))
    return all(each and each.difference for each in repeats)


def _shrink(result: Result, runner: Runner) -> Result:
    """Lowers each size in turn: to a very small value if that still fails, else by bisection."""
    end = runner.spent + _SHRINK_STEPS

    def failure(name: str, value: int) -> Result | None:
        trial = replace(result.trial, size={**result.trial.size, name: value})
        attempt = runner.attempt(trial, _SHRINK_STEPS) if runner.spent < end else None
        return attempt if attempt and attempt.is_wrong else None

    # Each try of a candidate that does not end would cost the whole budget.
    for name in runner.sizes.names if result.is_wrong and not result.is_endless else ():
        small = (failure(name, value) for value in _SMALL_VALUES if value < result.trial.size[name])
        result = next(filter(None, small), result)
        passing = _SMALL_VALUES[-1]
        while result.trial.size[name] > passing + 1 and runner.spent < end:
            middle = (passing + int(result.trial.size[name])) // 2
            if smaller := failure(name, middle):
                result = smaller
            else:
                passing = middle
    return result
