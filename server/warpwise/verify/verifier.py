"""The verdict on a rewrite."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from warpwise.domain.errors import StepLimitError, UnsupportedError
from warpwise.domain.launch import Size
from warpwise.domain.verdict import Verdict
from warpwise.verify.assumptions import find_assumptions
from warpwise.verify.campaign import Campaign
from warpwise.verify.evidence import Evidence
from warpwise.verify.faults import stray_access
from warpwise.verify.sizes import launch_problem, valid_launch
from warpwise.verify.trials import Pairing, Result, Trial
from warpwise.workload.workload import Workload

_SHRINK_STEPS = 150_000
_ASSUMPTION_STEPS = 6_000


def verify(original: Sequence[Workload], candidate: Sequence[Workload], allow_lower_precision: bool = False) -> Verdict:
    """Every launch of the original is checked against the candidate's in the same place."""
    evidence = Evidence()
    try:
        for position in range(len(original)):
            pairing = Pairing(original, position, candidate, allow_lower_precision)
            if counterexample := _check(pairing, evidence):
                return Verdict("different", counterexample, evidence.numerics)
    except UnsupportedError as error:
        return Verdict("undecided", str(error), evidence.numerics)
    return evidence.verdict(allow_lower_precision)


def _check(pairing: Pairing, evidence: Evidence) -> str | None:
    if any(rival.other_device_work != pairing.original.other_device_work for rival in pairing.rivals):
        raise UnsupportedError("the host code around the launch does other device work, which is not compared")
    campaign = Campaign(pairing)
    evidence.begin_launch(pairing.original)
    for result in campaign.run():
        evidence.add(result)
        if _is_wrong(result, campaign):
            smallest = _shrink(result, campaign)
            return f"{smallest.trial}, {smallest.difference and smallest.difference.message}"
    if counterexample := _at_real_sizes(pairing):
        return counterexample
    evidence.assumes |= dict.fromkeys(find_assumptions(pairing, campaign.sizes, list(_for_assumptions(campaign))))
    return None


def _is_wrong(result: Result, campaign: Campaign) -> bool:
    if result.difference is None:
        return False
    if result.difference.cause == "candidate_rounding" and result.trial.size in _stated_sizes(campaign):
        # On the workload's own terms only chance, such as a value on a bin's edge, excuses it. Chance does not repeat.
        again = (campaign.attempt(replace(result.trial, seed=seed), 4 * result.steps) for seed in (1, 2))
        return result.trial.data == "stated" and all(each and each.difference for each in again)
    return result.difference.cause == "wrong"


def _stated_sizes(campaign: Campaign) -> list[Size | None]:
    return [campaign.pairing.original.check, *campaign.pairing.original.sizes]


def _shrink(result: Result, campaign: Campaign) -> Result:
    spent = 0.0
    for name in campaign.sizes.names:
        value = int(result.trial.size[name])
        for smaller in sorted({1, 2, 3, 5, value // 16, value // 4, value // 2} & set(range(1, min(value, 1 << 16)))):
            if spent > _SHRINK_STEPS:
                return result
            attempt = campaign.attempt(replace(result.trial, size={**result.trial.size, name: smaller}), _SHRINK_STEPS)
            spent += attempt.steps if attempt else 0
            if attempt and attempt.difference and attempt.difference.cause == "wrong":
                result = attempt
                break
    return result


def _at_real_sizes(pairing: Pairing) -> str | None:
    """Every launch must be possible. Sampled blocks of the two largest show bad accesses and index overflow."""
    sizes = pairing.original.sizes
    for size in sizes:
        if (launch := valid_launch(pairing.original, size)) is None:
            continue
        rival = pairing.rival_at(size)
        if problem := launch_problem(*rival) if rival else "the host code does not reach it":
            return f"{Trial(size)}, the launch fails: {problem}"
        if rival and size in sizes[-2:] and (fault := stray_access(*rival)):
            try:
                own_fault = stray_access(pairing.original, launch)
            except StepLimitError:
                own_fault = None
            if own_fault:
                raise UnsupportedError(f"the original has a fault of its own {Trial(size)}: {own_fault}")
            return f"{Trial(size)}, {fault}"
    return None


def _for_assumptions(campaign: Campaign) -> Iterator[Result]:
    """The cheap trial that ran the most of the candidate, and two in which few threads can race."""
    cheap = [
        result
        for result in campaign.results
        if result.comparison and not result.difference and result.trial.data == "stated"
    ]
    cheap = [result for result in cheap if result.steps <= _ASSUMPTION_STEPS] or sorted(
        cheap, key=lambda each: each.steps
    )[:1]
    by_reach = sorted(cheap, key=lambda each: len(each.candidate.execution.thread_runs) if each.candidate else 0)
    by_size = sorted(cheap, key=lambda each: sum(map(len, each.original.contents.values())))
    yield from {id(result): result for result in (*by_reach[-1:], *by_size[:2])}.values()
