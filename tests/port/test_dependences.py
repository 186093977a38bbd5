"""The dependence test against brute force, on seeded random nests."""

import random
from itertools import product

from warpwise.ir.nodes import Loop
from warpwise.ir.tree import find
from warpwise.port.drafting import Drafting
from warpwise.port.formulas import formula_of
from warpwise.port.locating import function_named
from warpwise.port.lowering import lower
from warpwise.port.surroundings import Surroundings
from warpwise.source.file import SourceFile
from warpwise.workload.formula import evaluate

ROWS = ("i", "i", "i + 1", "2 * i", "2 * i + 1", "n - 1 - i", "j", "0")
COLUMNS = ("j", "j", "j + 1", "m - 1 - j", "i", "0", "j / 2", "(i + j) % 2")
INNER = (("0", "m", 1), ("0", "m - 1", 1), ("i", "m", 1), ("0", "i", 1), ("i % 2", "m", 2))


def accesses(nest, n, m):
    """Each turn's counters, and the elements that it writes and reads."""
    (start, stop, step), offsets = nest
    for i in range(n):
        names = {"i": i, "n": n, "m": m}
        for j in range(evaluate(start, names), evaluate(stop, names), step):
            yield i, j, *(evaluate(each, names | {"j": j}, whole=True) for each in offsets)


def test_no_loop_with_a_dependence_is_called_parallel_and_no_copy_is_too_short():
    chance, called_parallel = random.Random(7), 0
    for _ in range(60):
        written = f"({chance.choice(ROWS)}) * m + {chance.choice(COLUMNS)}"
        read = chance.choice([written, f"({chance.choice(ROWS)}) * m + {chance.choice(COLUMNS)}"])
        start, stop, step = inner = chance.choice(INNER)
        text = f"""void f(float *a, int n, int m) {{
            for (int i = 0; i < n; i++) for (int j = {start}; j < {stop}; j += {step}) a[{written}] = a[{read}] / 2;
        }}"""
        source = SourceFile("a.c", text)
        extents = Drafting(lower(source, function_named(source, "f"))).extents
        serial, extent = extents.serial, extents.all["a"]
        outer, inside = find(serial.body, Loop)
        around = Surroundings.of(serial)
        claims = around.dependences(outer).is_parallel, around.inside(outer).dependences(inside).is_parallel
        called_parallel += sum(claims)
        for n, m in product(range(1, 6), repeat=2):
            if not all(evaluate(formula_of(each, serial.scope, {}), {"n": n, "m": m}) for each in serial.requirements):
                continue
            turns = list(accesses((inner, (written, read)), n, m))
            for (i, j, target, _), (other_i, other_j, *touched) in product(turns, repeat=2):
                is_claimed_apart = claims[0] if i != other_i else claims[1] and j != other_j
                assert not (is_claimed_apart and target in touched), (text, n, m)
            if turns and not extent.inspection:
                count = evaluate(formula_of(extent.count, serial.scope, {}), {"n": n, "m": m})
                assert count > max(max(each[2:]) for each in turns), (text, n, m)
    assert called_parallel > 30
