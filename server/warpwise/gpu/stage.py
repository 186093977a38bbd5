"""Kernels loaded on the device, with the memory that they share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from warpwise.domain.errors import InputError
from warpwise.domain.kernel import CompiledKernel
from warpwise.domain.launch import TYPE_BYTES, Buffer, Launch
from warpwise.domain.sequence import Clear, Copy, LaunchSequence, Work, launches_in
from warpwise.emulator.parameters import pack_argument
from warpwise.gpu.commands import Command, CopyBytes, SetBytes
from warpwise.gpu.driver import Call, Driver, Handle
from warpwise.gpu.errors import CandidateError, GpuError
from warpwise.gpu.filling import fill, size_bytes
from warpwise.gpu.temporaries import pooled

Variant: TypeAlias = tuple[CompiledKernel, Launch] | tuple[Mapping[str, CompiledKernel], LaunchSequence]
"""A sequence's kernels are by each launch's `kernel`."""

_LARGEST_DIMENSION = 2**31 - 1


@dataclass(frozen=True)
class Subject:
    """A launch or a sequence that is ready to be queued."""

    driver: Driver
    ptx: str
    commands: Sequence[Command]
    addresses: Mapping[str, int]
    """Of each buffer, and of each variable that its module has."""
    restores: Sequence[tuple[int, int, int]]
    is_candidate: bool

    def timed(self, stopwatch: Callable[[Sequence[Command]], float]) -> float:
        for address, original, size in self.restores:
            self.driver.copy(address, original, size)
        try:
            return stopwatch(self.commands)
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
        for variant in variants:
            kernels, launch = _kernels_of(variant), variant[1]
            for each, _ in launches_in(launch):
                _require_launchable(kernels[each.kernel], each)
            _require_unshared_variables(launch)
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
        temporaries = sum(
            size for _, work in self._variants if not isinstance(work, Launch) for size, _ in pooled(work)
        )
        return temporaries + sum(size * (2 if name in self._restored else 1) for name, size in self._sizes.items())

    def set_up(self) -> list[Subject]:
        for name, buffer in self.buffers.items():
            self._shared[name] = self.allocate(self._sizes[name])
            fill(self._driver, self._shared[name], buffer)
            if name in self._restored and (size := size_bytes(buffer)):
                self._originals[name] = self.allocate(size)
                self._driver.copy(self._originals[name], self._shared[name], size)
        return [self._subject(_kernels_of(each), each[1], at > 0) for at, each in enumerate(self._variants)]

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

    def _subject(self, kernels: Mapping[str, CompiledKernel], work: Work, is_candidate: bool) -> Subject:
        addresses = self._shared | ({} if isinstance(work, Launch) else self._temporaries(work))
        functions = {}
        for name, kernel in kernels.items():
            launches = [each for each, _ in launches_in(work) if each.kernel == name]
            module = self._driver.load(kernel.ptx, kernel.cubin)
            self._modules.append(module)
            addresses |= {variable.name: self._variable(module, variable) for variable in launches[0].variables}
            try:
                functions[name] = self._driver.function(module, kernel.symbol, max(x.shared_bytes for x in launches))
            except GpuError as error:
                raise (CandidateError(error.message) if is_candidate else error) from None
        commands: list[Command] = []
        for action in [work] if isinstance(work, Launch) else (each.action for each in work.operations):
            if isinstance(action, Launch):
                arguments = [pack_argument(each, lambda buffer: addresses[buffer.name]) for each in action.arguments]
                commands.append(
                    Call(functions[action.kernel], action.grid, action.block, action.shared_bytes, arguments)
                )
            elif isinstance(action, Clear):
                commands.append(SetBytes(_address_of(action.target, addresses), action.byte, action.size_bytes))
            elif isinstance(action, Copy):
                target, source = (_address_of(each, addresses) for each in (action.target, action.source))
                commands.append(CopyBytes(target, source, action.size_bytes))
        restores = [(addresses[name], kept, size_bytes(self.buffers[name])) for name, kept in self._originals.items()]
        ptx = "\n".join(kernel.ptx for kernel in kernels.values())
        return Subject(self._driver, ptx, commands, addresses, restores, is_candidate)

    def _temporaries(self, sequence: LaunchSequence) -> dict[str, int]:
        """They start with all bits set, so that a read of what was never written shows."""
        addresses: dict[str, int] = {}
        for size, names in pooled(sequence):
            address = self.allocate(size)
            fill(self._driver, address, Buffer(names[0], "uint8", size, "out", None))
            addresses |= dict.fromkeys(names, address)
        return addresses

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


def _kernels_of(variant: Variant) -> Mapping[str, CompiledKernel]:
    code, work = variant
    return {each.kernel: code for each, _ in launches_in(work)} if isinstance(code, CompiledKernel) else code


def _require_unshared_variables(work: Work) -> None:
    """Each kernel is a module of its own, with its own copy of a variable."""
    users: dict[str, str] = {}
    for launch, _ in launches_in(work):
        for variable in launch.variables:
            if variable.role != "in" and users.setdefault(variable.name, launch.kernel) != launch.kernel:
                raise InputError(f"two kernels share `{variable.name}`, so they cannot be timed together")


def _address_of(buffer: Buffer, addresses: Mapping[str, int]) -> int:
    return addresses[buffer.name] + buffer.offset * TYPE_BYTES[buffer.type]


def _require_launchable(kernel: CompiledKernel, launch: Launch) -> None:
    """The driver reads as many bytes as the kernel declares, whatever it was given, and takes 32-bit dimensions."""
    given = [len(pack_argument(argument, lambda _: 1 << 62)) for argument in launch.arguments]
    declared = [parameter.size_bytes for parameter in kernel.parameters]
    if given != declared:
        raise InputError(f"the kernel takes parameters of {declared} bytes, but the workload gives {given}")
    if not all(0 < number <= _LARGEST_DIMENSION for number in (*launch.grid, *launch.block, launch.shared_bytes + 1)):
        shape = f"grid {launch.grid}, block {launch.block} and {launch.shared_bytes} shared bytes"
        raise InputError(f"no kernel can be launched with {shape}")


def _restored_names(launch: Work) -> set[str]:
    """The memory that a launch both depends on and changes, perhaps through two different arguments."""
    buffers = [leaf for leaf in launch.leaves() if isinstance(leaf, Buffer)]
    written = {buffer.name for buffer in buffers if buffer.role != "in"}
    return written & {buffer.name for buffer in buffers if buffer.role != "out" or buffer.fill}


def _filled_buffers(launch: Work) -> dict[str, Buffer]:
    """Of the arguments that share memory, the one that says what it holds."""
    return launch.buffers | {leaf.name: leaf for leaf in launch.leaves() if isinstance(leaf, Buffer) and leaf.fill}
