"""Host code as the sequence of operations that it queues at any size."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from tree_sitter import Node

from warpwise.compiler.nvrtc import compile_kernel
from warpwise.domain.device import Device
from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.domain.kernel import CompiledKernel
from warpwise.domain.launch import Buffer, Launch, Scalar, Size
from warpwise.domain.sequence import MAX_OPERATIONS, LaunchSequence
from warpwise.source.file import SourceFile
from warpwise.source.kernels import Kernel
from warpwise.workload.naming import Origin
from warpwise.workload.program import program_of
from warpwise.workload.recording import Recorder
from warpwise.workload.state import Bindings
from warpwise.workload.strict import UnevenLoopError
from warpwise.workload.terms import Term

_OUTLINE_SAMPLES = 3
# The verifier looks at hundreds of sizes besides the stated ones, most of them far too large to run.
_MOST_IN_PASSING = 1000


class SequenceWorkload(ABC):
    """It answers as a `Workload` does, with a sequence where that has a launch."""

    sizes: tuple[Size, ...]
    check: Size | None
    tolerance: float | None
    names: tuple[str, ...]
    origins: Mapping[str, Origin]

    def __init__(self, source: SourceFile, function: Node, line: int, device: Device) -> None:
        self.source, self.function, self.line, self.device = source, function, line, device
        self.kernels: dict[str, Kernel] = {}
        """Those that it has been seen to launch, by their names with any template arguments."""
        self._compiled: dict[str, CompiledKernel] = {}
        self._uneven: frozenset[Term] = frozenset()

    @abstractmethod
    def allows(self, size: Size) -> bool: ...

    @abstractmethod
    def _bindings(self, size: Size) -> Bindings: ...

    @abstractmethod
    def _record(self, recorder: Recorder, size: Size) -> LaunchSequence | None: ...

    def launch(self, size: Size) -> LaunchSequence | None:
        """An outline: a few turns stand for each long counted loop. None if the host does not come here."""
        return self.sampled(size, _OUTLINE_SAMPLES, MAX_OPERATIONS if size in self.sizes else _MOST_IN_PASSING)

    def whole(self, size: Size, cap: int | None = None) -> LaunchSequence | None:
        """With every turn of every loop. A `cap` is as in `Recorder`."""
        return self.sampled(size, 0, cap=cap)

    def sampled(
        self, size: Size, samples: int = _OUTLINE_SAMPLES, limit: int = MAX_OPERATIONS, cap: int | None = None
    ) -> LaunchSequence | None:
        """Raises UnsupportedError for host code that cannot be followed, and StepLimitError past the limit."""
        while True:
            recorder = Recorder(program_of(self.source), self.device, self._bindings(size), self._compile, limit)
            recorder.samples, recorder.uneven, recorder.cap = samples, self._uneven, cap
            try:
                with self._located(recorder):
                    return self._record(recorder, size)
            except UnevenLoopError as error:
                self._uneven |= {error.loop}

    def compiled(self, launch: Launch) -> CompiledKernel:
        return self._compiled[launch.kernel]

    def _compile(self, kernel: Kernel, name: str) -> CompiledKernel:
        if self.kernels.setdefault(name, kernel) is not kernel:
            raise InputError(f"two overloads of {name} are launched here, and they cannot be told apart")
        if name not in self._compiled:
            self._compiled[name] = compile_kernel(self.source.device_code(kernel, name), name, self.device.architecture)
        return self._compiled[name]

    @contextmanager
    def _located(self, recorder: Recorder) -> Iterator[None]:
        try:
            yield
        except RecursionError:
            raise InputError("the host code is nested too deeply", self.source.path, self.line) from None
        except WarpwiseError as error:
            if error.path is None:
                line = recorder.line if recorder.at_byte else self.line
                raise type(error)(error.message, self.source.path, line) from None
            raise


def sequence_of(recorder: Recorder, name: str, scalars: tuple[Scalar, ...], stream: str | None) -> LaunchSequence:
    memories, operations = recorder.memories, tuple(recorder.operations)
    given: tuple[Buffer, ...] = tuple(memories.given.values())
    launches = (each.action for each in operations if isinstance(each.action, Launch))
    variables = tuple({each.name: each for launch in launches for each in launch.variables}.values())
    temporaries = tuple(memories.temporaries.values())
    return LaunchSequence(name, (*given, *scalars), temporaries, operations, variables, stream, recorder.has_sampled)
