"""The faults worth telling a user about: those that do not merely follow from sizes and data that we made up."""

from itertools import permutations

from warpwise.domain.errors import StepLimitError
from warpwise.domain.launch import FLOAT_TYPES
from warpwise.domain.verdict import Fault
from warpwise.emulator.profiling.plan import plan_of
from warpwise.emulator.profiling.profile import profile_launch
from warpwise.emulator.program import program_for
from warpwise.verify.faults import Finding, finding_near, findings
from warpwise.verify.sizes import valid_launch
from warpwise.workload.workload import Workload

_SMALL_VALUES = (16, 64, 256)
_WHOLE_TILES = 1024


def likely_fault(workload: Workload) -> Fault | None:
    if workload.guess or workload.is_ruled_out:
        return None
    return next((finding.fault for finding in findings(workload) if _Doubts(workload, finding).are_settled()), None)


class _Doubts:
    def __init__(self, workload: Workload, finding: Finding) -> None:
        self._workload, self._finding = workload, finding
        self._program = program_for(workload.compiled(finding.launch))
        assumed = (name for name, origin in workload.origins.items() if origin == "assumed")
        self._assumed = [name for name in assumed if isinstance(workload.values.get(name), int)]

    def are_settled(self) -> bool:
        finding, fault = self._finding, self._finding.fault
        if fault.kind == "launch":
            return not self._workload.is_out_of_reach
        if self._breaks_proportions() and not (fault.kind == "race" and self._is_in_shared_memory()):
            return False
        if not fault.guessed and finding.run:
            return True
        if self._workload.has_assumed_block:
            return False
        if fault.kind == "race" and self._is_in_shared_memory():
            return self._is_missing_barrier()
        return not self._rests_on_data() and not self._rests_on_lengths() and not self._rests_on_sizes()

    def _breaks_proportions(self) -> bool:
        """In the smaller size that was run, one number no longer divides another. A spec would say if it had to."""
        stated, size = self._workload.sizes[0], self._finding.size
        if "spec" in self._workload.origins.values():
            return False
        pairs = permutations([name for name in size if size[name] and stated.get(name)], 2)
        return any(stated[whole] % stated[part] == 0 and size[whole] % size[part] for whole, part in pairs)

    def _is_in_shared_memory(self) -> bool:
        culprits = self._finding.culprits
        return bool(culprits) and all({"shared", "local"} & set(each.modifiers) for each in culprits)

    def _is_missing_barrier(self) -> bool:
        """Two threads meet at different instructions, and data does not choose the place for both."""
        culprits = set(self._finding.culprits)
        if len(culprits) == 2 and not culprits <= plan_of(self._program).gathers:
            return True
        return not self._rests_on_data() and not self._rests_on_sizes()

    def _rests_on_data(self) -> bool:
        """Floats may take a branch either way in a real run too. Integers keep promises that we do not know."""
        launch = self._finding.launch
        guessed = [buffer for buffer in launch.buffers.values() if buffer.guessed]
        if not guessed:
            return False
        if self._finding.fault.kind == "assertion" or plan_of(self._program).gathers & set(self._finding.culprits):
            return True
        try:
            steering = profile_launch(self._program, launch).steering_buffers
        except StepLimitError:
            return True
        return any(buffer.name in steering and buffer.type not in FLOAT_TYPES for buffer in guessed)

    def _rests_on_lengths(self) -> bool:
        """A pointer whose allocation we did not see may have memory before it."""
        finding = self._finding
        if finding.fault.kind != "out_of_bounds" or self._is_in_shared_memory():
            return False
        return bool(finding.run and finding.run.inferred)

    def _rests_on_sizes(self) -> bool:
        """Several made-up numbers may break a rule among them. One may outgrow a fixed array, or not fill a tile."""
        workload, finding = self._workload, self._finding
        stated = workload.sizes[0]
        if len(self._assumed) > 1 or any(name not in stated for name in self._assumed):
            return True
        if any(value != stated.get(name, value) and value < _WHOLE_TILES for name, value in finding.size.items()):
            return True
        if not self._assumed:
            is_shrunk = finding.size not in (*workload.sizes, workload.check)
            return is_shrunk and finding.fault.kind == "out_of_bounds" and not self._is_in_shared_memory()
        sizes = ({**stated, self._assumed[0]: value} for value in _SMALL_VALUES)
        small = next((size for size in sizes if valid_launch(workload, size)), None)
        again = finding_near(workload, small) if small else None
        return again is None or (again.fault.kind, again.fault.line) != (finding.fault.kind, finding.fault.line)
