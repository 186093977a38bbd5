"""The bytes of one region, and which of them hold nothing yet."""

import numpy as np

from warpwise.domain.launch import TYPE_BYTES
from warpwise.emulator.checking.races import RaceTracker
from warpwise.emulator.layout import Region
from warpwise.emulator.machine import Access
from warpwise.emulator.values import Array

_WIDEST_ACCESS = 32


class Storage:
    """One copy for the grid, or one for each block or thread: `owners` then gives each lane's copy."""

    def __init__(self, region: Region, initial: bytes | None, owners: Array | None = None) -> None:
        self.region = region
        self.size = region.size_bytes or 0
        self.stride = -(-max(self.size, 1) // _WIDEST_ACCESS) * _WIDEST_ACCESS
        copies = 1 if owners is None else int(owners[-1]) + 1
        self.starts = owners * self.stride if owners is not None and copies > 1 else None
        """Where each lane's copy begins."""
        self.data = np.zeros(copies * self.stride, np.uint8)
        self.undefined: Array | None = None
        """255 for each byte that holds nothing yet."""
        self.tracker: RaceTracker | None = None
        self.extent = 0
        """Just past the highest byte addressed, in bounds or not."""
        self._rows: dict[Access, tuple[Array, Array | None]] = {}
        if initial is None:
            self.undefined = np.full(len(self.data), 255, np.uint8)
        else:
            self.data[: len(initial)] = np.frombuffer(initial, np.uint8)

    def mark_undefined(self, mask: Array) -> None:
        self.undefined = np.zeros(len(self.data), np.uint8)
        self.undefined[: len(mask)] = mask

    def rows(self, access: Access) -> tuple[Array, Array | None]:
        """`data` and `undefined`, with a row for each place that the access can address."""
        if access not in self._rows:
            data = self.data.view(access.dtype).reshape(-1, access.elements)
            undefined = None if self.undefined is None else self.undefined.view(access.dtype).reshape(data.shape)
            self._rows[access] = data, undefined
        return self._rows[access]

    def name_of(self, offset: int) -> str:
        name, buffer = self.region.name, self.region.buffer
        if buffer:
            return f"`{name}[{offset // TYPE_BYTES[buffer.type] - buffer.offset}]`"
        return f"byte {offset} of " + {"shared": f"shared `{name}`", "local": name}.get(self.region.space, f"`{name}`")

    def describe_size(self) -> str:
        buffer = self.region.buffer
        return f"{buffer.count} elements" if buffer else f"{self.size} bytes"


def put_rows(rows: Array, index: Array, values: Array) -> None:
    """`rows[index] = values`, by way of one dimension, in which NumPy is several times faster."""
    if rows.shape[1] == 1:
        rows[:, 0][index] = values[:, 0]
    else:
        whole_row = np.dtype((np.void, rows.strides[0]))
        rows.view(whole_row)[:, 0][index] = np.ascontiguousarray(values).view(whole_row)[:, 0]
