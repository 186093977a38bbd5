"""Time one launch the way the corpus was timed."""

import struct
from collections.abc import Callable
from importlib.resources import files
from statistics import median

from warpwise.domain.errors import InputError
from warpwise.domain.kernel import CompiledKernel
from warpwise.domain.launch import Launch
from warpwise.domain.measurement import Measurement
from warpwise.emulator.parameters import pack_argument
from warpwise.gpu.driver import Call, Driver, Handle
from warpwise.gpu.memory import DeviceMemory, needed_bytes

# About half a millisecond, in which Python queues the launch and its two events.
_HOLD_CYCLES = 1_000_000
# L2 does not evict in strict order, so reading just its own size would leave some of it.
_FLUSH_L2_SIZES = 4
_FLUSH_THREADS = 256
_FLUSH_BYTES_PER_BLOCK = _FLUSH_THREADS * 16

# Clocks take tens of milliseconds of work to rise from idle.
_WARM_UP_LAUNCHES = 100
_WARM_UP_US = 50_000
_FEWEST_SAMPLES = 3
_ROUND_SAMPLES = 10
_MOST_SAMPLES = 200
_SAMPLING_US = 1_000_000
_SETTLED = 0.005


def measure(driver: Driver, kernel: CompiledKernel, launch: Launch) -> Measurement:
    """After an error nothing is freed: the context may be dead, and goes with its worker."""
    device = driver.device()
    flush_blocks = -(-_FLUSH_L2_SIZES * device.l2_bytes // _FLUSH_BYTES_PER_BLOCK)
    flush_bytes = flush_blocks * _FLUSH_BYTES_PER_BLOCK
    _require_arguments(kernel, launch)
    _require_memory(driver, needed_bytes(launch) + flush_bytes)

    module = driver.load(kernel.cubin)
    support = driver.load((files("warpwise.gpu") / "support.ptx").read_bytes())
    memory = DeviceMemory(driver)
    memory.place(launch, module)
    arguments = [pack_argument(argument, memory.address_of) for argument in launch.arguments]
    function = driver.function(module, kernel.symbol, launch.shared_bytes)
    timed = Call(function, launch.grid, launch.block, launch.shared_bytes, arguments)
    flush = _support_call(driver, support, "flush", flush_blocks, _FLUSH_THREADS, memory.allocate(flush_bytes))
    hold = _support_call(driver, support, "hold", 1, 1, _HOLD_CYCLES)

    def sample(*preparations: Call) -> float:
        memory.restore()
        for preparation in preparations:
            driver.launch(preparation)
        driver.start_timer()
        driver.launch(timed)
        return driver.stop_timer()

    _warm_up(lambda: sample(flush, hold))
    cold = _settled_samples(lambda: sample(flush, hold))
    warm = _settled_samples(lambda: sample(hold))
    memory.release()
    driver.unload(module)
    driver.unload(support)
    return Measurement(device.key, median(cold), median(warm), _spread(cold))


def _require_arguments(kernel: CompiledKernel, launch: Launch) -> None:
    """The driver reads as many bytes as the kernel declares, whatever it was given."""
    given = [len(pack_argument(argument, lambda _: 0)) for argument in launch.arguments]
    declared = [parameter.size_bytes for parameter in kernel.parameters]
    if given != declared:
        message = f"{launch.kernel} takes parameters of {declared} bytes, but the workload gives {given}"
        raise InputError(message, kernel.path)


def _require_memory(driver: Driver, needed: int) -> None:
    free = driver.free_bytes()
    if needed > free:
        raise InputError(
            f"timing this launch needs {needed / 1e6:,.0f} MB of GPU memory, and {free / 1e6:,.0f} MB are free; "
            "use a smaller size"
        )


def _support_call(driver: Driver, module: Handle, name: str, blocks: int, threads: int, argument: int) -> Call:
    return Call(driver.function(module, name, 0), (blocks, 1, 1), (threads, 1, 1), 0, [struct.pack("<Q", argument)])


def _warm_up(sample: Callable[[], float]) -> None:
    spent_us = 0.0
    for _ in range(_WARM_UP_LAUNCHES):
        spent_us += sample()
        if spent_us >= _WARM_UP_US:
            return


def _settled_samples(sample: Callable[[], float]) -> list[float]:
    times = [sample() for _ in range(_FEWEST_SAMPLES)]
    while len(times) < _MOST_SAMPLES and sum(times) < _SAMPLING_US and not _has_settled(times):
        times.append(sample())
    return times


def _has_settled(times: list[float]) -> bool:
    """After each whole round: the spread is small, or the round moved neither it nor the median."""
    if len(times) % _ROUND_SAMPLES:
        return False
    if _spread(times) <= _SETTLED:
        return True
    earlier = times[:-_ROUND_SAMPLES]
    if not earlier:
        return False
    median_shift = abs(median(times) - median(earlier)) / median(times)
    return median_shift <= _SETTLED and abs(_spread(times) - _spread(earlier)) <= _SETTLED


def _spread(times: list[float]) -> float:
    middle = median(times)
    return median(abs(time - middle) for time in times) / middle if middle else 0.0
