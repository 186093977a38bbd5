"""Failures that a user can act on. Front ends show them as one message, never as a traceback."""


class WarpwiseError(Exception):
    """A failure with its cause in plain words, and the place in the user's files where there is one."""

    def __init__(self, message: str, path: str | None = None, line: int | None = None) -> None:
        super().__init__(message, path, line)
        self.message = message
        self.path = path
        self.line = line

    def __str__(self) -> str:
        if self.path is None:
            return self.message if self.line is None else f"line {self.line}: {self.message}"
        return f"{self.path}: {self.message}" if self.line is None else f"{self.path}:{self.line}: {self.message}"


class InputError(WarpwiseError):
    """The user's file, spec or options are wrong, or past a stated limit."""


class CompileError(InputError):
    """The compiler refused the device code."""


class UnsupportedError(WarpwiseError):
    """The code may be right, but it uses something that warpwise cannot run."""


class StepLimitError(UnsupportedError):
    """The emulator gave up on a kernel that ran too long."""


class UnavailableError(WarpwiseError):
    """Something that the request needs is missing from this machine: a compiler, a GPU, a model."""


class WorkerError(WarpwiseError):
    """A child process crashed, was stopped, or ran past its time limit."""
