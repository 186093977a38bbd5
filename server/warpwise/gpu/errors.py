"""The failures that are particular to a GPU."""

from warpwise.domain.errors import WarpwiseError


class GpuError(WarpwiseError):
    """The driver refused a request, or a kernel faulted or did not finish."""


class GpuBusyError(GpuError):
    """Others kept the GPU for longer than we wait. Nothing is wrong with the kernel."""


class CandidateError(GpuError):
    """In a comparison, the candidate faulted or did not finish where the original ran."""
