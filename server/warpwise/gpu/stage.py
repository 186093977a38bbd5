"""Kernels loaded on the device, with the memory that they share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from warpwise.domain.errors import InputError
from warpwise.domain.kernel import CompiledKernel
from warpwise.domain.launch import TYPE_BYTES, Buffer, Launch
from warpwise.emulator.parameters import pack_argument
from warpwise.gpu.driver import Call, Driver, Handle
from warpwise.gpu.errors import CandidateError, GpuError
from warpwise.gpu.filling import fill, size_bytes

Variant: TypeAlias = tuple[CompiledKernel, Launch]

_LARGEST_DIMENSION = 2**31 - 1


@dataclass(frozen=True)
class Subject:
    """A kernel that is ready to launch."""

    driver: Driver
    ptx: str
    call: Call
    addresses: Mapping[str, int]
    """Of each buffer, and of each variable that its module has."""
    restores: Sequence[tuple[int, int, int]]
    is_candidate: bool

    def timed(self, stopwatch: Callable[[Call], float]) -> float:
        for address, original, size in self.restores:
            self.driver.copy(address, original, size)
        try:
            return stopwatch(self.call)
        except GpuError as error:
            raise (CandidateError(error.message) if self.is_candidate else error) from None


class Stage:
    """Buffers of one name are one memory, which the first variant describes.

    After an error nothing is freed: the context may be dead, and goes with its worker.
    """

    def __init__(self, driver: Driver, variants: Sequence[Variant]) -> None:
        self._driver = driver
        self._variants = variants
        self.buffers: dict[str, Buffer] = {}
        self._sizes: dict[str, int] = {}
        self._restored: set[str] = set()
        for kernel, launch in variants:
            _require_launchable(kernel, launch)
            self.buffers = _filled_buffers(launch) | self.buffers
            self._restored |= _restored_names(launch)
            for name, buffer in launch.buffers.items():
                own_bytes = (buffer.count or 0) * TYPE_BYTES[buffer.type]
                self._sizes[name] = max(self._sizes.get(name, 0), own_bytes, size_bytes(self.buffers[name]))
        self._allocations: list[int] = []
        self._modules: list[Handle] = []
        self._shared: dict[str, int] = {}
        self._originals: dict[str, int] = {}

    @property
    def needed_bytes(self) -> int:
        """Every buffer, and a second copy of each that is restored between launches."""
        return sum(size * (2 if name in self._restored else 1) for name, size in self._sizes.items())

    def set_up(self) -> list[Subject]:
        for name, buffer in self.buffers.items():
            self._shared[name] = self.allocate(self._sizes[name])
            fill(self._driver, self._shared[name], buffer)
            if name in self._restored and (size := size_bytes(buffer)):
                self._originals[name] = self.allocate(size)
                self._driver.copy(self._originals[name], self._shared[name], size)
        return [self._subject(*variant, is_candidate=number > 0) for number, variant in enumerate(self._variants)]

    def refill(self, subject: Subject, *, inputs_too: bool) -> None:
        """Outputs are poisoned again, so that one kernel's results cannot pass for another's."""
        for name, buffer in self.buffers.items():
            if name not in self._originals and (inputs_too or buffer.role != "in"):
                fill(self._driver, subject.addresses[name], buffer)
        for name, original in self._originals.items():
            self._driver.copy(subject.addresses[name], original, size_bytes(self.buffers[name]))

    def allocate(self, size: int) -> int:
        # The driver refuses to allocate nothing, and an empty buffer still needs an address.
        self._allocations.append(self._driver.allocate(max(size, 1)))
        return self._allocations[-1]

    def release(self) -> None:
        while self._allocations:
            self._driver.free(self._allocations.pop())
        while self._modules:
            self._driver.unload(self._modules.pop())

    def _subject(self, kernel: CompiledKernel, launch: Launch, is_candidate: bool) -> Subject:
        module = self._driver.load(kernel.ptx, kernel.cubin)
        self._modules.append(module)
        addresses = self._shared | {variable.name: self._variable(module, variable) for variable in launch.variables}
        arguments = [pack_argument(argument, lambda buffer: addresses[buffer.name]) for argument in launch.arguments]
        try:
            function = self._driver.function(module, kernel.symbol, launch.shared_bytes)
        except GpuError as error:
            raise (CandidateError(error.message) if is_candidate else error) from None
        call = Call(function, launch.grid, launch.block, launch.shared_bytes, arguments)
        restores = [(addresses[name], kept, size_bytes(self.buffers[name])) for name, kept in self._originals.items()]
        return Subject(self._driver, kernel.ptx, call, addresses, restores, is_candidate)

    def _variable(self, module: Handle, variable: Buffer) -> int:
        """One that the compiler dropped keeps plain memory, which nothing touches."""
        name, given = variable.name, size_bytes(self.buffers[variable.name])
        found = self._driver.variable(module, name)
        if found is None or not given:
            return self._shared[name]
        address, size = found
        if given > size:
            raise InputError(f"`{name}` holds {size} bytes, but the workload gives it {given}")
        self._driver.copy(address, self._shared[name], given)
        return address


def _require_launchable(kernel: CompiledKernel, launch: Launch) -> None:
    """The driver reads as many bytes as the kernel declares, whatever it was given, and takes 32-bit dimensions."""
    given = [len(pack_argument(argument, lambda _: 1 << 62)) for argument in launch.arguments]
    declared = [parameter.size_bytes for parameter in kernel.parameters]
    if given != declared:
        raise InputError(f"the kernel takes parameters of {declared} bytes, but the workload gives {given}")
    if not all(0 < number <= _LARGEST_DIMENSION for number in (*launch.grid, *launch.block, launch.shared_bytes + 1)):
        shape = f"grid {launch.grid}, block {launch.block} and {launch.shared_bytes} shared bytes"
        raise InputError(f"no kernel can be launched with {shape}")


def _restored_names(launch: Launch) -> set[str]:
    """The memory that a launch both depends on and changes, perhaps through two different arguments."""
    buffers = [leaf for leaf in launch.leaves() if isinstance(leaf, Buffer)]
    written = {buffer.name for buffer in buffers if buffer.role != "in"}
    return written & {buffer.name for buffer in buffers if buffer.role != "out" or buffer.fill}


def _filled_buffers(launch: Launch) -> dict[str, Buffer]:
    """Of the arguments that share memory, the one that says what it holds."""
    return launch.buffers | {leaf.name: leaf for leaf in launch.leaves() if isinstance(leaf, Buffer) and leaf.fill}
