"""Single instructions against the hardware: `pytest -m gpu`."""

import numpy as np
import pytest

from tests.emulator.kernels import argument
from tests.emulator.opcodes import FORMS, THREADS, ptx_for, table_for, width
from warpwise.domain.errors import UnavailableError
from warpwise.domain.launch import Launch
from warpwise.emulator.checking.execution import execute
from warpwise.emulator.program import Program
from warpwise.emulator.rounding import FORMATS
from warpwise.emulator.semantics.floats import unpack_numbers
from warpwise.emulator.values import PTX_DTYPES, is_float
from warpwise.gpu.driver import Call
from warpwise.gpu.registry import make_driver

# Relative and absolute errors of the approximate instructions: the bounds in the PTX ISA, and a unit for our own.
BOUNDS = {
    "div": (3 * 2.0**-23, 0),
    "rcp": (2.0**-22, 0),
    "sqrt": (2.0**-22, 0),
    "rsqrt": (2.0**-21.9, 0),
    "ex2": (4 * 2.0**-23, 0),
    "lg2": (2.0**-21, 2.0**-22),
    "sin": (0, 2.0**-20),
    "cos": (0, 2.0**-20),
    "tanh": (2.0**-10.9, 0),
}


def emulated(form):
    table = table_for(form).ravel()
    launch = Launch("one", (1, 1, 1), (THREADS, 1, 1), 0, (argument("table", table),))
    execution = execute(Program(ptx_for(form), "one", "one.ptx"), launch, {"table": table}, 1e4)
    assert execution.fault is None, form
    return execution.buffers["table"][3::4]


def on_device(driver, form):
    table = table_for(form).ravel()
    module, address = driver.load(ptx_for(form), None), driver.allocate(table.nbytes)
    driver.upload(address, table)
    driver.launch(
        Call(driver.function(module, "one", 0), (1, 1, 1), (THREADS, 1, 1), 0, [address.to_bytes(8, "little")])
    )
    driver.download(address, table)
    driver.free(address)
    driver.unload(module)
    return table[3::4]


def numbers(bits, kind):
    stored = bits.astype(f"u{width(kind) // 8}").view(PTX_DTYPES[kind])
    return np.array(unpack_numbers(stored, kind), np.float64)


def unspecified(form):
    """The rows for which the ISA promises nothing, or no bound."""
    name, table = form[0].split()[0], table_for(form)
    if name.startswith(("div", "rem")) and not is_float(form[1]):
        return table[:, 1] == 0
    if name.startswith(("sin", "cos")):
        return np.abs(numbers(table[:, 0], "f32")[0]) > np.pi
    if name.startswith("div.approx"):
        divisors = np.abs(numbers(table[:, 1], "f32")[0])
        return (divisors < 2.0**-126) | (divisors > 2.0**126)
    return np.zeros(THREADS, bool)


@np.errstate(all="ignore")
def agreement(form, ours, theirs):
    opcode, *modifiers = form[0].split()[0].split(".")
    kind = form[1]
    if not is_float(kind):
        return (ours == theirs) | unspecified(form)
    a, b = numbers(ours, kind), numbers(theirs, kind)
    agrees = (a == b) & (np.signbit(a) == np.signbit(b)) | np.isnan(a) & np.isnan(b)
    if "approx" in modifiers or "full" in modifiers:
        layout, (relative, absolute) = FORMATS[kind.removesuffix("x2")], BOUNDS[opcode]
        # `rcp.approx.ftz.f64` works on the upper half of its operand.
        relative = 2.0**-19 if kind == "f64" else max(relative, 2 * layout.epsilon)
        agrees |= np.isclose(a, b, relative, max(absolute, layout.smallest_normal))
    return agrees.all(axis=0) | unspecified(form)


def test_the_emulator_runs_every_form_and_a_wrong_result_would_show():
    for form in FORMS:
        results = emulated(form)
        top_bit = np.uint64(1 << width(form[1]) - 1)
        assert len(set(results.tolist())) > 1, form
        assert agreement(form, results, results).all(), form
        assert not agreement(form, results, results ^ top_bit).all(), form


@pytest.mark.gpu
def test_the_hardware_agrees():
    try:
        driver = make_driver("cuda-bindings", 0)
        driver.open()
    except UnavailableError as error:
        pytest.skip(str(error))
    if driver.attribute("compute_capability_major") < 9:
        pytest.skip("some of the forms need compute capability 9.0")
    wrong = []
    for form in FORMS:
        ours, theirs = emulated(form), on_device(driver, form)
        for row in np.flatnonzero(~agreement(form, ours, theirs))[:1]:
            operands = ", ".join(map(hex, table_for(form)[row, :3]))
            wrong.append(f"{form[0]} of {operands}: {ours[row]:#x} here, {theirs[row]:#x} on the GPU")
    assert not wrong, "\n".join(wrong)
