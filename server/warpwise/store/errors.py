"""The failure that is particular to the store."""

from warpwise.domain.errors import WarpwiseError


class StoreError(WarpwiseError):
    """The store could not be read or written. What it held is still there."""
