"""Random programs in which every thread goes its own way, against the host."""

import random
from itertools import count

import numpy as np
import pytest

from tests.emulator.host import on_emulator, on_host

THREADS = 128
FUNCTIONS = 4


class Writer:
    """Unsigned arithmetic only, so that every program has one meaning. `fuel` ends the loops made of `goto`."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.serial = count()

    def variable(self):
        return self.random.choice(("a", "b", "c", "a", "b", "c", "u", "m[a % 4]"))

    def value(self):
        first, second, number = self.variable(), self.variable(), self.random.randrange(1, 99)
        forms = (f"{first} * {number} + {second}", f"{first} ^ {second} >> {number % 9}", f"{number}", f"u + {number}")
        return self.random.choices(forms, (4, 4, 1, 1))[0]

    def condition(self):
        return f"({self.value()}) % {self.random.randrange(2, 6)} {self.random.choice(('==', '!='))} 0"

    def block(self, depth, in_loop):
        return "{ " + " ".join(self.statement(depth, in_loop) for _ in range(self.random.randrange(1, 4))) + " }"

    def statement(self, depth, in_loop):
        kinds = ["assign", "assign", "store", "leave"] + ["if", "for", "do", "switch"] * (2 if depth else 0)
        name = f"n{next(self.serial)}"
        match self.random.choice(kinds):
            case "assign":
                return f"{self.variable()} = {self.value()};"
            case "store":
                return f"*out = *out * 31 + ({self.value()});"
            case "leave":
                jumps = ["return a + 1", *(f"goto L{n}" for n in range(3))] + ["break", "continue"] * 3 * in_loop
                return f"if ({self.condition()} && fuel-- > 0) {self.random.choice(jumps)};"
            case "if":
                return f"if ({self.condition()}) {self.block(depth - 1, in_loop)} else {self.block(depth - 1, in_loop)}"
            case "for":
                trips = f"unsigned {name} = ({self.value()}) % 5; {name} > 0; {name}--"
                return f"for ({trips}) {self.block(depth - 1, True)}"
            case "do":
                return f"do {self.block(depth - 1, True)} while ({self.condition()} && fuel-- > 0);"
        cases = (f"case {n}: {self.block(0, in_loop)} {self.random.choice(('break;', ''))}" for n in range(6))
        return f"switch (({self.value()}) % 7) {{ {' '.join(cases)} }}"

    def function(self, name):
        sections = " ".join(f"L{n}: {self.block(2, False)}" for n in range(3))
        return f"""__device__ {self.random.choice(("", "__noinline__"))}
            unsigned {name}(unsigned a, unsigned b, unsigned u, unsigned* out) {{
                unsigned c = a ^ b, m[4] = {{a, b, u, 1}};
                int fuel = 12;
                {self.block(1, False)} {sections}
                return a ^ b * 3 ^ c * 5 ^ u * 7 ^ m[b % 4];
            }}\n"""


@pytest.mark.parametrize("seed", range(10))
def test_random_control_flow(tmp_path, seed):
    writer = Writer(seed)
    functions = "".join(writer.function(f"f{n}") for n in range(FUNCTIONS))
    body = "".join(f"x[i] = f{n}(x[i], i, u[0], y + i);" for n in range(FUNCTIONS))
    values = np.random.default_rng(seed).integers(0, 2**32, THREADS, np.uint32)
    arrays = {"x": values, "y": np.zeros_like(values), "u": values[:1]}
    expected = on_host(tmp_path, body, THREADS, functions, **arrays)
    # The shuffle is a fault unless the whole warp has come back together.
    actual = on_emulator(body + "x[i] = __shfl_xor_sync(~0u, x[i], 1);", THREADS, functions, **arrays)
    assert actual["x"].tolist() == expected["x"][np.arange(THREADS) ^ 1].tolist()
    assert actual["y"].tolist() == expected["y"].tolist()
