"""From a function in its file to the texts of a port and of its reference."""

from dataclasses import dataclass, replace

from warpwise.port.assembling import Frame, frame_of, text_before
from warpwise.port.extents import Extents
from warpwise.port.helpers import in_file
from warpwise.port.launching import DeviceSide, device_side
from warpwise.port.loops import with_plain_loops
from warpwise.port.lowering import Lowered
from warpwise.port.pitches import assumed_pitches
from warpwise.port.planning import plan
from warpwise.port.reference import reference_text
from warpwise.port.serial import Serial
from warpwise.port.signs import assumed_signs
from warpwise.port.staging import staged
from warpwise.port.wrapping import wrapper_of


@dataclass(frozen=True)
class Draft:
    """Nothing in it has been verified."""

    serial: Serial
    """With the launcher's parameters."""
    device_side: DeviceSide
    frame: Frame
    reference: str
    """A whole file, whose launcher has the same name."""

    @property
    def text(self) -> str:
        return self.frame.around(self.device_side.text)


class Drafting:
    def __init__(self, lowered: Lowered) -> None:
        self.lowered = lowered
        with in_file(lowered.located.path):
            serial = with_plain_loops(lowered.serial)
            unchecked = Extents(serial)
            required = (*serial.requirements, *assumed_pitches(unchecked))
            self.extents = Extents(replace(serial, requirements=(*required, *assumed_signs(unchecked, required))))
            self.written = {name for name, each in self.extents.all.items() if each.is_written}
        self.launcher = serial.names.fresh(f"{serial.name}_launch")

    def by_analysis(self, keeps_order: bool = False) -> Draft:
        """Raises BeyondAnalysisError for a loop that it cannot make parallel."""
        with in_file(self.lowered.located.path):
            stages = staged(plan(replace(self.extents.serial, names=self.extents.serial.names.copy()), keeps_order))
            return self.around(stages.serial, device_side(stages, self.launcher, self.written))

    def around(self, serial: Serial, side: DeviceSide) -> Draft:
        with in_file(self.lowered.located.path):
            wrapper = wrapper_of(serial, self.extents, self.launcher, text_before(self.lowered))
            reference = reference_text(self.lowered.serial, serial.parameters, self.launcher)
            frame = frame_of(self.lowered, wrapper, f"{side.text}\n{reference}")
        return Draft(serial, side, frame, frame.around(reference))
