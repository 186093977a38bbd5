"""What is left of a search that is cancelled."""

from warpwise.engine.offers import Offer, Optimization, SearchProgress


class BestSoFar:
    def __init__(self) -> None:
        self._offer: Offer | None = None
        self._candidates = 0

    def note(self, progress: SearchProgress) -> None:
        self._offer = progress.best_offer or self._offer
        self._candidates = progress.candidates

    def result(self) -> Optimization:
        ending = "so a better rewrite may exist" if self._offer else "before any rewrite was verified"
        note = f"The search was cancelled after {self._candidates} candidates, {ending}."
        return Optimization(self._offer, self._candidates, 0, (note,))
