"""The compiler cannot keep `out[i]` in a register while a loop adds to it, since another pointer might read it. So
every iteration waits for a store, and often a load.

This keeps the value in a local and stores it once. It takes over an assignment to the element before the loop, and
updates right after it. Without such an assignment the loop goes under a test, so that a loop that never runs
touches no memory. It declines across barriers, atomics and returns, and where another use of the buffer may reach
the same element. Unless `__restrict__` or the launch's own allocations show that the buffers are apart, the rewrite
says that it assumes so.

Before:

```cuda
__global__ void row_sums(const float* x, float* sums, int rows, int cols) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    sums[row] = 0.0f;
    for (int col = 0; col < cols; ++col)
        sums[row] += x[row * cols + col];
}

void launch(const float* x, float* sums, int rows, int cols) {
    row_sums<<<(rows + 255) / 256, 256>>>(x, sums, rows, cols);
}
```

After:

```cuda
__global__ void row_sums(const float* x, float* sums, int rows, int cols) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float acc = 0.0f;
    for (int col = 0; col < cols; ++col)
        acc += x[row * cols + col];
    sums[row] = acc;
}

void launch(const float* x, float* sums, int rows, int cols) {
    row_sums<<<(rows + 255) / 256, 256>>>(x, sums, rows, cols);
}
```
"""

from collections.abc import Iterator, Sequence

from warpwise.rewrites.accumulators import Accumulator, Promotion, promotion_at
from warpwise.rewrites.aliasing import overlap_conditions
from warpwise.rewrites.editing import Edit, applied, compound_name, fresh_name, indent_step, indented, surrounded
from warpwise.rewrites.phrases import listed, operator_of
from warpwise.rewrites.rewrite import Rewrite, Subject
from warpwise.rewrites.variables import LOOPS, Code, code_of
from warpwise.source.kernels import Kernel
from warpwise.source.syntax import code_children, descendants, node_text


def propose(subject: Subject) -> Iterator[Rewrite]:
    code, kernel = code_of(subject.source), subject.kernel
    edits: list[Edit] = []
    taken: list[str] = []
    elements: list[str] = []
    others: dict[str, set[str]] = {}
    done = 0
    for loop in descendants(kernel.body, *LOOPS):
        promotion = promotion_at(code, loop) if loop.start_byte >= done else None
        if promotion is None or promotion.statements[0].start_byte < done:
            continue
        buffers = [each.buffer for each in promotion.accumulators]
        if any(overlap_conditions(subject, buffer, promotion.other_buffers) is None for buffer in buffers):
            continue
        edits += _edits(code, kernel, promotion, taken)
        elements += [" ".join(node_text(each.accesses[0]).split()) for each in promotion.accumulators]
        for buffer in buffers:
            others.setdefault(buffer, set()).update(promotion.other_buffers)
        done = promotion.statements[-1].end_byte
    if edits:
        assumes = [each for buffer in others for each in overlap_conditions(subject, buffer, others[buffer]) or ()]
        place = "a register" if len(elements) == 1 else "registers"
        summary = f"Kept {listed(elements)} in {place} during the loop, with one store after it."
        yield Rewrite(applied(code, edits), summary, tuple(assumes))


def _edits(code: Code, kernel: Kernel, promotion: Promotion, taken: list[str]) -> list[Edit]:
    edits, loads, stores = [], [], []
    for accumulator in promotion.accumulators:
        name = _name(code, kernel, accumulator, promotion.accumulators, taken)
        taken.append(name)
        first, *rest = accumulator.accesses
        element, declared = code.text(first.byte_range), f"{accumulator.pointer.type} {name}"
        stores.append(f"{element} = {name};")
        initial = accumulator.initial
        if initial is None:
            loads.append(f"{declared} = {element};")
            rest = list(accumulator.accesses)
        elif operator_of(initial) == "=":
            edits.append(Edit(code_children(initial)[0].byte_range, declared))
            rest = [each for each in rest if each.start_byte > initial.end_byte]
        else:
            edits += surrounded(code, initial.parent or initial, [f"{declared} = {element};"])
            rest = list(accumulator.accesses)
        edits += [Edit(each.byte_range, name) for each in rest]
    loop, last = promotion.loop, promotion.statements[-1]
    if promotion.guard:
        step = indent_step(code, kernel.body)
        before = [f"if ({promotion.guard}) {{", *(step + line for line in loads)]
        after = [*(step + line for line in stores), "}"]
        return [*surrounded(code, loop, before, after), *indented(code, loop, step), *edits]
    if last == loop:
        return [*surrounded(code, loop, loads, stores), *edits]
    return [*surrounded(code, loop, loads), *surrounded(code, last, [], stores), *edits]


def _name(code: Code, kernel: Kernel, accumulator: Accumulator, group: Sequence[Accumulator], taken: list[str]) -> str:
    name = compound_name(code, kernel.span, accumulator.pointer.name, "acc")
    siblings = [each for each in group if each.pointer == accumulator.pointer]
    if len(siblings) > 1:
        name += str(siblings.index(accumulator))
    return fresh_name(code, ["acc", name] if len(group) == 1 else [name], kernel.span, taken)
