"""Sampled blocks of a launch, which cost the same at any size."""

from dataclasses import replace

from warpwise.domain.errors import StepLimitError
from warpwise.domain.launch import TYPE_BYTES, Buffer
from warpwise.domain.profile import Profile
from warpwise.emulator.profiling.profile import profile_launch
from warpwise.verify.launched import Part

_UNBOUNDED_BYTES = 1 << 38


def sample(part: Part) -> Profile | None:
    """None if a loop does not end. A buffer of unknown length is taken to be vast, so that a negative index shows."""

    def bounded(buffer: Buffer) -> Buffer:
        return replace(buffer, count=_UNBOUNDED_BYTES // TYPE_BYTES[buffer.type]) if buffer.count is None else buffer

    try:
        return profile_launch(part.program, part.launch.with_buffers(bounded))
    except StepLimitError:
        return None
