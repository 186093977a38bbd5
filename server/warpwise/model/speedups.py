"""Asking the model which of eight bins a rewrite's speedup falls in.

Adapters and calibrations are fitted to this prompt. A change to it needs a new format of `forecast/tuned.py`.
"""

from dataclasses import dataclass
from itertools import pairwise

from warpwise.domain.device import Device
from warpwise.model.guide import LABELS
from warpwise.model.protocol import Message

EDGES = (0.25, 0.5, 0.71, 1.0, 1.41, 2.0, 4.0)
BIN_NAMES = (f"under {EDGES[0]:g}", *(f"{low:g} to {high:g}" for low, high in pairwise(EDGES)), f"over {EDGES[-1]:g}")
_FORECASTER = "You forecast how many times as fast a new CUDA kernel is as the old one. Answer with one letter.\n" + (
    "\n".join(f"{label}: {name}" for label, name in zip(LABELS, BIN_NAMES, strict=True))
)


@dataclass(frozen=True)
class Version:
    code: str
    launch: str


@dataclass(frozen=True)
class KernelPair:
    before: Version
    after: Version
    device: Device
    size: str


def speedup_chat(pair: KernelPair) -> tuple[Message, ...]:
    """The new kernel comes last, so that the rest is read once for all of a search's candidates."""
    device = pair.device
    memory = f"{device.dram_gb_per_s:.0f} GB/s, {device.l2_bytes >> 20} MB L2"
    parts = (
        f"GPU: {device.name}, {device.sm_count} SMs, {memory}",
        f"Sizes: {pair.size or 'not known'}",
        f"Old:\n{pair.before.code}\n{pair.before.launch}",
        f"New:\n{pair.after.code}\n{pair.after.launch}",
        "Speedup?",
    )
    return Message("system", _FORECASTER), Message("user", "\n".join(parts))
