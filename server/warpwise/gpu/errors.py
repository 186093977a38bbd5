"""The failure that is particular to a GPU."""

from warpwise.domain.errors import WarpwiseError


class GpuError(WarpwiseError):
    """The driver refused a request, or a kernel faulted or did not finish."""
