"""A launch's buffers and variables on the device."""

from warpwise.domain.errors import InputError
from warpwise.domain.launch import TYPE_BYTES, Buffer, Launch
from warpwise.gpu.driver import Driver, Handle
from warpwise.workload.data import generate

_SEED = 0


def size_bytes(buffer: Buffer) -> int:
    if buffer.count is None:
        raise InputError(f"the size of '{buffer.name}' is not known; give its count in a spec")
    return buffer.count * TYPE_BYTES[buffer.type]


def needed_bytes(launch: Launch) -> int:
    """Every buffer, and a second copy of each that is restored between launches."""
    restored = _restored_names(launch)
    return sum(size_bytes(buffer) * (2 if name in restored else 1) for name, buffer in launch.buffers.items())


def _restored_names(launch: Launch) -> set[str]:
    """The memory that a launch both depends on and changes, perhaps through two different arguments."""
    buffers = [leaf for leaf in launch.leaves() if isinstance(leaf, Buffer)]
    written = {buffer.name for buffer in buffers if buffer.role != "in"}
    return written & {buffer.name for buffer in buffers if buffer.role != "out" or buffer.fill}


class DeviceMemory:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._allocations: list[int] = []
        self._addresses: dict[str, int] = {}
        self._restores: list[tuple[int, int, int]] = []

    def allocate(self, size: int) -> int:
        # The driver refuses to allocate nothing, and an empty buffer still needs an address.
        self._allocations.append(self._driver.allocate(max(size, 1)))
        return self._allocations[-1]

    def place(self, launch: Launch, module: Handle) -> None:
        """Fill the launch's memory with generated data."""
        variables = {variable.name for variable in launch.variables}
        restored = _restored_names(launch)
        for name, buffer in _filled_buffers(launch).items():
            size = size_bytes(buffer)
            address = self._variable_address(module, buffer) if name in variables else self.allocate(size)
            if address is None:
                continue
            self._addresses[name] = address
            if size:
                self._driver.upload(address, generate(buffer, _SEED))
            if size and name in restored:
                original = self.allocate(size)
                self._driver.copy(original, address, size)
                self._restores.append((address, original, size))

    def address_of(self, buffer: Buffer) -> int:
        """Of its first element."""
        return self._addresses[buffer.name]

    def restore(self) -> None:
        for address, original, size in self._restores:
            self._driver.copy(address, original, size)

    def release(self) -> None:
        while self._allocations:
            self._driver.free(self._allocations.pop())

    def _variable_address(self, module: Handle, variable: Buffer) -> int | None:
        found = self._driver.variable(module, variable.name)
        if found is None:
            return None
        address, size = found
        if size_bytes(variable) > size:
            raise InputError(f"'{variable.name}' holds {size} bytes, but the workload gives it {size_bytes(variable)}")
        return address


def _filled_buffers(launch: Launch) -> dict[str, Buffer]:
    """Of the arguments that share memory, the one that says what it holds."""
    return launch.buffers | {leaf.name: leaf for leaf in launch.leaves() if isinstance(leaf, Buffer) and leaf.fill}
