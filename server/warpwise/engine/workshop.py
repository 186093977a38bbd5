"""A pool at one search's service: its deadline, and the verdicts that it has asked for."""

from collections.abc import Callable
from math import inf

from warpwise.domain.errors import WarpwiseError
from warpwise.domain.verdict import Verdict
from warpwise.engine import assessing
from warpwise.engine.editions import Edition
from warpwise.engine.pool import Job, Pool
from warpwise.workers.worker import Result

_VERDICT_LIMIT_S = 120.0


class Workshop:
    def __init__(self, pool: Pool, allow_lower_precision: bool) -> None:
        self.pool = pool
        self.deadline = inf
        """A wait past it raises OutOfTimeError."""
        self.meanwhile: Callable[[], None] = lambda: None
        self._allow_lower_precision = allow_lower_precision

    def result(self, job: Job[Result]) -> Result:
        """Raises what the job did."""
        outcome = self.pool.wait(job, self.deadline, self.meanwhile)
        if isinstance(outcome, WarpwiseError):
            raise outcome
        return outcome

    def begin_verdict(self, edition: Edition) -> None:
        self.pool.begin(self._verification(edition))

    def verdict(self, edition: Edition) -> Verdict:
        return _as_verdict(self.pool.wait(self._verification(edition), self.deadline, self.meanwhile))

    def verdict_so_far(self, edition: Edition) -> Verdict | None:
        """It depends on timing, so it may be shown but must not steer the search."""
        outcome = self.pool.outcome(self._verification(edition))
        return None if outcome is None else _as_verdict(outcome)

    def _verification(self, edition: Edition) -> Job[Verdict]:
        return Job(assessing.verdict, (edition, self._allow_lower_precision), _VERDICT_LIMIT_S)


def _as_verdict(outcome: Verdict | WarpwiseError) -> Verdict:
    return outcome if isinstance(outcome, Verdict) else Verdict("undecided", str(outcome))
