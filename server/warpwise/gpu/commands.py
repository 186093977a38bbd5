"""What is queued on the device between a timer's two events."""

from dataclasses import dataclass
from typing import TypeAlias

from warpwise.gpu.driver import Call


@dataclass(frozen=True)
class SetBytes:
    address: int
    byte: int
    size_bytes: int


@dataclass(frozen=True)
class CopyBytes:
    target: int
    source: int
    size_bytes: int


Command: TypeAlias = Call | SetBytes | CopyBytes
