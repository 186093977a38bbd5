"""Which of the candidate's launches takes the place of one of the original's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from warpwise.domain.errors import CompileError, InputError, UnsupportedError
from warpwise.domain.launch import Size, describe_size
from warpwise.domain.sequence import Work
from warpwise.verify.constants import count_narrow_indices
from warpwise.verify.host_code import HostCode, are_alternatives
from warpwise.verify.launched import AnyWorkload, Launched
from warpwise.verify.passages import passages
from warpwise.verify.sizes import launch_at, launch_problem
from warpwise.workload.workload import Workload

_DEFAULT_SHARED_BYTES = 48 << 10


@dataclass(frozen=True)
class Pairing:
    original: AnyWorkload
    originals: Sequence[AnyWorkload]
    """All of the original's launches in the same host function."""
    rivals: Sequence[AnyWorkload]
    """The candidate's launches there."""
    allows_lower_precision: bool
    alternative: int = 0
    """Which launch to take where something other than the sizes chooses, such as a pointer's alignment."""

    def rival_at(self, size: Size) -> Launched | None:
        """None if the candidate launches nothing."""
        before, after = self._reached(self.originals, size), self._reached(self.rivals, size)
        if not after:
            return None
        position = next((at for at, each in enumerate(before) if each.workload is self.original), 0)
        if len(after) == len(before):
            return after[position]
        if self._are_alternatives(before, after):
            return after[self.alternative % len(after)]
        counts = f"{len(after)} times where the original does so {len(before)} times"
        raise UnsupportedError(f"the candidate launches the kernel {counts}, and launches are compared in pairs")

    def problem_at(self, size: Size, original: Work) -> str | None:
        """Why the candidate cannot be launched where the original can."""
        rival = self.rival_at(size)
        if rival is None:
            return "the host code does not reach it"
        if exceeds_default_shared_memory(rival) and not exceeds_default_shared_memory(
            Launched(self.original, original)
        ):
            return "a block asks for over 48 KiB of shared memory, which needs a call to `cudaFuncSetAttribute`"
        return launch_problem(*rival)

    @property
    def narrows_an_index(self) -> bool:
        """The candidate holds more of its indices in 16 bits than the original does."""
        size = self.original.sizes[0]
        before, after = (
            max(
                (sum(map(count_narrow_indices, x.programs.values())) for x in self._reached(workloads, size)), default=0
            )
            for workloads in (self.originals, self.rivals)
        )
        return after > before

    def count_alternatives(self) -> int:
        counts = [1]
        for size in self.original.sizes if len(self.rivals) > 1 else ():
            before, after = self._reached(self.originals, size), self._reached(self.rivals, size)
            if len(after) != len(before) and self._are_alternatives(before, after):
                counts.append(len(after))
        return max(counts)

    @staticmethod
    def _are_alternatives(*groups: list[Launched]) -> bool:
        return all(len(group) == 1 or are_alternatives([each.workload for each in group]) for group in groups)

    @staticmethod
    def _reached(workloads: Sequence[AnyWorkload], size: Size) -> list[Launched]:
        try:
            return [Launched(each, launch) for each in workloads if (launch := launch_at(each, size))]
        except CompileError:
            raise
        except InputError as error:
            raise UnsupportedError(f"{error.message} (at {describe_size(size)})", error.path, error.line) from None


def exceeds_default_shared_memory(launched: Launched) -> bool:
    return launched.shared_bytes > _DEFAULT_SHARED_BYTES and not HostCode(launched.workload).may_raise_shared_limit


def pairings(originals: Sequence[Workload], candidates: Sequence[Workload], allow_lower: bool) -> Iterator[Pairing]:
    for original in originals:
        function = HostCode(original).function_name
        peers, rivals = (
            [each for each in workloads if HostCode(each).function_name == function]
            for workloads in (originals, candidates)
        )
        if rivals and (pair := passages(original, tuple(peers), tuple(rivals))):
            yield Pairing(pair[0], pair[:1], pair[1:], allow_lower)
            continue
        pairing = Pairing(original, peers if rivals else originals, rivals or candidates, allow_lower)
        yield from (replace(pairing, alternative=choice) for choice in range(pairing.count_alternatives()))
