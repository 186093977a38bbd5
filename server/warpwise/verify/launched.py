"""What is verified: one launch, or a sequence of them, with the workload that it comes from."""

from typing import NamedTuple, TypeAlias

from warpwise.domain.launch import Launch
from warpwise.domain.sequence import Site, Work, launches_in, widest_launches
from warpwise.emulator.program import Program, program_for
from warpwise.workload.sequence import SequenceWorkload
from warpwise.workload.workload import Workload

AnyWorkload: TypeAlias = Workload | SequenceWorkload


class Part(NamedTuple):
    """One launch of a sequence, or the launch itself."""

    site: Site
    program: Program
    launch: Launch


class Launched(NamedTuple):
    workload: AnyWorkload
    launch: Work

    @property
    def programs(self) -> dict[str, Program]:
        """By each launch's `kernel`."""
        return {part.launch.kernel: part.program for part in self.parts}

    @property
    def parts(self) -> list[Part]:
        """The widest launch at each site."""
        return [self._part(site, launch) for site, launch in widest_launches(self.launch).items()]

    @property
    def ends(self) -> list[Part]:
        """Those, and each site's first and last: they are the likeliest to leave a buffer."""
        sites = {} if isinstance(self.launch, Launch) else self.launch.sites
        others = (self._part(site, every[at]) for site, every in sites.items() for at in (0, -1))
        return list(dict.fromkeys((*self.parts, *others)))

    @property
    def shared_bytes(self) -> int:
        """The most that a block asks for."""
        launches = (launch for launch, _ in launches_in(self.launch))
        return max((x.shared_bytes + self.workload.compiled(x).static_shared_bytes for x in launches), default=0)

    def _part(self, site: Site, launch: Launch) -> Part:
        return Part(site, program_for(self.workload.compiled(launch)), launch)
