import numpy as np
import pytest

from tests.emulator.kernels import Out, ints, run, zeros
from warpwise.emulator.checking.execution import Disturbance

COMBINERS = {
    "Add": lambda old, new: (old + new) % 2**32,
    "Sub": lambda old, new: (old - new) % 2**32,
    "Min": min,
    "Max": max,
    "And": int.__and__,
    "Or": int.__or__,
    "Xor": int.__xor__,
    "Exch": lambda _old, new: new,
    "Inc": lambda old, limit: 0 if old >= limit else old + 1,
    "Dec": lambda old, limit: limit if old == 0 or old > limit else old - 1,
    "CAS": lambda old, new: new if old == new % 8 else old,
}
LOCK = "while (atomicCAS(y, 0, 1)) {} __threadfence(); y[1]++; __threadfence(); atomicExch(y, 0);"


@pytest.mark.parametrize("cells", [1, 5, 40])
def test_threads_take_turns(cells):
    x = np.random.default_rng(cells).integers(0, 12, 64, np.uint32)
    calls = {name: f"atomic{name}(c + t % n, {'x[t] % 8, ' * (name == 'CAS')}x[t])" for name in COMBINERS}
    body = "unsigned* c = y;" + "".join(
        f"found[{64 * row} + t] = {call}; c += n; {call}; c += n;" for row, call in enumerate(calls.values())
    )
    y = np.full(2 * cells * len(calls), 5, np.uint32)
    buffers = run(body, block=64, x=x, y=y, found=Out(64 * len(calls), np.uint32), n=np.int32(cells))
    for row, (name, combine) in enumerate(COMBINERS.items()):
        memory, found = [5] * cells, []
        for thread, value in enumerate(x.tolist()):
            found.append(memory[thread % cells])
            memory[thread % cells] = combine(found[-1], value)
        assert buffers["found"].reshape(-1, 64)[row].tolist() == found, name
        assert buffers["y"].reshape(-1, 2, cells)[row].tolist() == [memory, memory], name


def test_other_types_spaces_and_scopes():
    body = """__shared__ float s; if (t == 0) s = 0; __syncthreads(); atomicAdd_block(&s, .5f); __syncthreads();
        if (t == 0) atomicAdd(f, s); atomicAdd((float2*)f + 1, make_float2(1, 2));
        atomicAdd_system(d, .25); atomicMin(w, -(1ll << 40) * i); atomicMax(y, -i - 1);"""
    buffers = run(body, grid=3, f=zeros(4, np.float32), d=zeros(1, np.float64), w=zeros(1, np.int64), y=ints([-50]))
    assert [buffers[name].tolist() for name in "fdwy"] == [[48, 0, 96, 192], [24], [-95 << 40], [-1]]


def test_the_order_of_turns_can_be_reversed():
    y = run("y[t] = atomicAdd(c, 1);", c=zeros(1), y=Out(32), disturbance=Disturbance(reverses_atomics=True))["y"]
    assert y.tolist() == list(range(31, -1, -1))


def test_swap_loop():
    body = """int old = *y, seen; do { seen = old; old = atomicCAS(y, seen, seen + i); } while (old != seen);
        z[i] = __reduce_add_sync(~0u, 1);"""
    buffers = run(body, grid=2, block=64, y=zeros(1), z=Out(128))
    assert (buffers["y"].tolist(), set(buffers["z"])) == ([sum(range(128))], {32})


@pytest.mark.parametrize(
    ("body", "total"),
    [
        (LOCK, 128),
        (f"if (t == 0) {{ {LOCK} }} __syncthreads();", 2),
        (f"for (int j = 0; j < n; j++) {{ {LOCK} __syncwarp(); }}", 256),
        ("""for (bool done = false; !done;) if (!atomicExch(y, 1)) {
            __threadfence(); y[1]++; __threadfence(); atomicExch(y, 0); done = true; }""", 128),
    ],
)  # fmt: skip
def test_spin_lock(body, total):
    buffers = run(body + "z[i] = __reduce_add_sync(~0u, 1);", grid=2, block=64, y=zeros(2), z=Out(128), n=np.int32(2))
    assert (buffers["y"].tolist(), set(buffers["z"])) == ([0, total], {32})


def test_each_block_waits_for_the_flag_of_the_next():
    body = """int b = blockIdx.x; volatile int* flags = f;
        if (b + 1 < gridDim.x) while (!flags[b + 1]) {}
        __threadfence(); int next = y[b + 1]; __syncthreads();
        if (t == 0) { y[b] = next + 1; __threadfence(); flags[b] = 1; }"""
    assert run(body, grid=5, f=zeros(5), y=zeros(6))["y"].tolist() == [5, 4, 3, 2, 1, 0]


def test_release_and_acquire():
    body = """cuda::atomic_ref<int, cuda::thread_scope_device> flag(*f);
        if (i == 32) { y[0] = 7; flag.store(1, cuda::memory_order_release); }
        if (i == 0) { while (!flag.load(cuda::memory_order_acquire)) {} y[1] = y[0] + 1; }"""
    assert run(body, headers=["cuda/atomic"], grid=2, f=zeros(1), y=zeros(2))["y"].tolist() == [7, 8]
