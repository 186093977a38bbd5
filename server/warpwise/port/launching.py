"""The kernels of a staged plan, and the launcher that takes device pointers and a stream."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from warpwise.ir.building import code
from warpwise.ir.cleaning import unused
from warpwise.ir.effects import Effects, root
from warpwise.ir.nodes import (
    ONE,
    TRUE,
    ZERO,
    Assign,
    Binary,
    Block,
    Body,
    Call,
    Choice,
    Declare,
    Expr,
    Function,
    If,
    Index,
    Literal,
    Name,
    Node,
    RawStmt,
    Stmt,
    as_expr,
)
from warpwise.ir.normalising import in_each_block
from warpwise.ir.printing import text_of
from warpwise.ir.tree import declared, find, laid_out, names, replaced, rewritten, substituted
from warpwise.ir.types import INT, LONG, Type
from warpwise.port.collectives import Collective
from warpwise.port.declining import line_in
from warpwise.port.flattening import count_of, flattened
from warpwise.port.grids import THREADS, blocks_for, grid_of
from warpwise.port.idioms import runs
from warpwise.port.mapping import turns_of
from warpwise.port.serial import VOID, Parameter, Serial, Swap
from warpwise.port.staging import Staged
from warpwise.port.steps import Fold, Kernel, Map, Scan, Single
from warpwise.port.writing import function_text, helper_text, listed
from warpwise.workload.limits import MAX_GRID

_MOST_BLOCKS = 1024
STREAM = Declare(Type("cudaStream_t"), "stream")


@dataclass(frozen=True)
class Written:
    """One kernel."""

    name: str
    text: str
    kind: str
    """`map`, `histogram`, `reduction`, `prefix_sum` or `one_thread`."""
    line: int | None
    """Of the code that it came from."""
    uncapping: tuple[tuple[str, str], ...] = ()
    """Texts that stand before its launch, and what to put for them to give each point a thread of its own."""

    def uncapped(self, text: str) -> str:
        """The file with this kernel as the rewrites expect one. Its grid then has a limit on the rows."""
        ending = "\r\n" if "\r\n" in text else "\n"
        for old, new in self.uncapping:
            before, launch, after = text.partition(f"{self.name}<<<")
            first, found, rest = before.rpartition(old.replace("\n", ending))
            text = (first + new.replace("\n", ending) * bool(found) if new else first.rstrip()) + rest + launch + after
        return text


@dataclass(frozen=True)
class DeviceSide:
    launcher: str
    text: str
    """The helpers, the kernels and the launcher."""
    kernels: tuple[Written, ...]


def declarations_of(parameters: Sequence[Parameter], written: set[str]) -> list[Declare]:
    """Arrays as plain pointers, to const unless they are `written`."""
    return [
        Declare(
            Type(each.type.base, 1, ("const",) * (each.name not in written)) if each.is_array else each.type, each.name
        )
        for each in parameters
    ]


def helper_texts(serial: Serial) -> list[str]:
    is_device_only = any(each.name.startswith("__") for each in find(serial.helpers, Call))
    return [
        helper_text(each, "__device__" if is_device_only else "__host__ __device__", serial.context.style)
        for each in serial.helpers
    ]


def device_side(staged: Staged, launcher: str, written: set[str]) -> DeviceSide:
    """`written` holds the arrays that the function may change."""
    return _Launcher(staged, launcher, written).result()


class _Launcher:
    def __init__(self, staged: Staged, name: str, written: set[str]) -> None:
        self._staged, self._serial, self._name = staged, staged.serial, name
        self._scope, self._fresh, self._style = self._serial.scope, self._serial.names, self._serial.context.style
        self._written = written | {each.name for each in self._serial.temporaries}
        self._kernels: list[Written] = []
        self._allocated = [(each.name, each.type, count_of(each)) for each in self._serial.temporaries]
        self._homes = {
            name: self._allocate(f"{name}_device", each.type.plain, ONE) for name, each in staged.on_device.items()
        }
        self._most_blocks = Name(self._fresh.fresh("max_blocks"))
        self._locals = {each: self._fresh.fresh(each) for each in ("needed", "blocks", "rows", "layers", "max_rows")}
        self._count = sum(not isinstance(each, Single) for each in find(staged.body, Kernel))

    def result(self) -> DeviceSide:
        serial = self._serial
        steps = in_each_block(rewritten(self._staged.body, self._host_statements), _without_lone_braces)
        most_blocks = Declare(INT.qualified("const"), self._most_blocks.text, as_expr(_MOST_BLOCKS))
        constants = [most_blocks] * (most_blocks.name in names(steps))
        handles = [Declare(self._pointer(name).type, name, Name(start)) for name, start in serial.handles.items()]
        refusals = [
            RawStmt(f"if ({text_of(self._scope.negated(each))}) return cudaErrorInvalidValue;")
            for each in serial.requirements
        ]
        body = (*refusals, *constants, *self._with_memory(_without_idle_declarations((*handles, *steps))))
        parameters = (*declarations_of(serial.parameters, self._written), STREAM)
        comment = (
            f"// {serial.name} on device memory, queued on `stream`. An array that it writes must not overlap another."
        )
        launcher = function_text(f"cudaError_t {self._name}", parameters, body, self._style, [comment])
        texts = (*helper_texts(serial), *(each.text for each in self._kernels), launcher)
        return DeviceSide(self._name, "\n\n".join(texts), tuple(self._kernels))

    def _with_memory(self, steps: Body) -> Body:
        if not self._allocated:
            return (*steps, RawStmt("return cudaGetLastError();"))
        pointers = [Declare(Type(type.base, 1), name, Literal("nullptr")) for name, type, _ in self._allocated]
        calls = [
            f"cudaMallocAsync(&{name}, {self._bytes(type, count)}, stream);" for name, type, count in self._allocated
        ]
        return (
            *pointers,
            RawStmt(f"cudaError_t status = {calls[0]}"),
            *(RawStmt(f"if (status == cudaSuccess) status = {each}") for each in calls[1:]),
            If(Binary("==", Name("status"), Name("cudaSuccess")), (*steps, RawStmt("status = cudaGetLastError();"))),
            *(RawStmt(f"if ({name}) cudaFreeAsync({name}, stream);") for name, _, _ in self._allocated),
            RawStmt("return status;"),
        )

    def _bytes(self, type: Type, count: Expr) -> str:
        is_sure = (self._scope.constant(count) or 0) > 0 or names(count) == {self._most_blocks.text}
        return text_of(
            (count if is_sure else Choice(Binary(">", count, ZERO), count, ONE)) * Name(f"sizeof({type.base})")
        )

    def _allocate(self, wish: str, type: Type, count: Expr) -> str:
        self._allocated.append((name := self._fresh.fresh(wish), type, count))
        return name

    def _pointer(self, name: str) -> Declare:
        is_written = self._serial.handles.get(name, name) in self._written
        return declarations_of([self._serial.arrays[name]], {name} if is_written else set())[0]

    def _host_statements(self, node: Node) -> Body | None:
        match node:
            case Swap(first, second):
                kept = self._fresh.fresh("swapped")
                return code(f"{self._pointer(first).type} {kept} = {first}; {first} = {second}; {second} = {kept};")
            case Map():
                body = self._map(node)
            case Fold() | Scan():
                body = self._collective(node)
            case Single(statements):
                launch = self._launch("one_thread", "step", self._in_memory(statements), "1, 1", statements)
                body = (launch,)
            case _:
                return None
        return (laid_out(body[0], comments=node.layout.comments), *body[1:])

    def _map(self, step: Map) -> Body:
        grid = grid_of(step, self._scope)
        is_atomic = any(each.name.startswith("atomic") for each in find(step, Call))
        kind, body = "histogram" if is_atomic else "map", self._with_loads(grid.body)
        if len(grid.block) == 1:
            blocks = text_of(grid.blocks[0] if grid.blocks else self._most_blocks)
            statements: Body = (self._launch(kind, "kernel", body, f"{blocks}, {THREADS}", step),)
        else:
            counts = [
                Declare(LONG.qualified("const"), self._locals[wish], each)
                for wish, each in zip(("rows", "layers"), grid.blocks[1:], strict=False)
            ]
            block = RawStmt(f"dim3 block({', '.join(map(str, grid.block))});")
            whole = [Name(each.name) for each in counts]
            capped, uncapped = (
                f"dim3 grid({', '.join(map(text_of, (grid.blocks[0], *rest)))});"
                for rest in ([_at_most(each, Name(self._locals["max_rows"])) for each in whole], whole)
            )
            cap = f"const int {self._locals['max_rows']} = {MAX_GRID[1]};"
            statements = (
                RawStmt(cap),
                *counts,
                block,
                RawStmt(capped),
                self._launch(kind, "kernel", body, "grid, block", step),
            )
            kernel = self._kernels.pop()
            plain, _ = self._kernel_text(kernel.name, self._with_loads(grid.plain_body))
            self._kernels.append(replace(kernel, uncapping=((kernel.text, plain), (capped, uncapped), (cap, ""))))
        if grid.condition != TRUE:
            return (If(grid.condition, statements),)
        return (Block(statements),) if len(statements) > 1 else statements

    def _collective(self, step: Fold | Scan) -> Body:
        is_scan = isinstance(step, Scan)
        types = {name: type for each in step.carried.scalars for name, type in each.parts}
        parts = {
            name: self._allocate(f"{name}_parts", type, self._most_blocks + int(is_scan))
            for name, type in types.items()
        }
        totals = {name: self._in_memory_expr(Name(name)) for name in types}
        blocks = Name(self._locals["blocks"])
        first, last = (Collective(step, parts, self._scope, self._fresh.copy()) for _ in range(2))
        shape = f"{blocks.text}, {THREADS}"
        if isinstance(step, Fold):
            before, after = map(self._in_memory, (step.before, step.after))
            launches = (
                self._launch("reduction", "partial", self._with_loads(first.first_of_fold()), shape, step.loop),
                self._launch(
                    "reduction", "total", last.last_of_fold(blocks, before, totals, after), f"1, {THREADS}", step.loop
                ),
            )
        else:
            launches = (
                self._launch("prefix_sum", "totals", self._with_loads(first.first_of_scan(totals)), shape, step.loop),
                self._launch("prefix_sum", "scan", self._with_loads(last.last_of_scan(totals)), shape, step.loop),
            )
        return (Block((*self._blocks(step), *launches)),)

    def _blocks(self, step: Fold | Scan) -> Body:
        """At least one, since the scalars must be set even if the loop has no turn."""
        head, blocks = replace(step.loop, body=()), self._locals["blocks"]
        if any(find(head, Index)) or names(head) & self._staged.on_device.keys():
            return (Declare(INT.qualified("const"), blocks, self._most_blocks),)
        turns = turns_of(step.loop)
        wanted = turns if isinstance(step, Fold) and step.is_nested else blocks_for(turns, THREADS)
        needed = Declare(LONG.qualified("const"), self._locals["needed"], Choice(runs(step.loop), wanted, ONE))
        return needed, Declare(INT.qualified("const"), blocks, _at_most(Name(needed.name), self._most_blocks))

    def _in_memory_expr(self, name: Name) -> Expr:
        return Index(Name(self._homes[name.text]), ZERO) if name.text in self._homes else name

    def _in_memory(self, body: Body) -> Body:
        return substituted(body, {name: self._in_memory_expr(Name(name)) for name in self._homes})

    def _with_loads(self, body: Body) -> Body:
        """The scalars in device memory that it only reads are loaded once."""
        read = sorted((names(body) - declared(body)) & self._homes.keys())
        types = (self._staged.on_device[name].type.plain.qualified("const") for name in read)
        return (
            *(Declare(type, name, self._in_memory_expr(Name(name))) for type, name in zip(types, read, strict=True)),
            *body,
        )

    def _launch(self, kind: str, suffix: str, body: Body, shape: str, origin: Stmt | Body) -> Stmt:
        earlier = sum(each.kind in ("map", "histogram") for each in self._kernels)
        number = str(earlier + 1) if suffix == "kernel" and self._count > 1 else ""
        name = self._fresh.fresh(f"{self._serial.name}_{suffix}{number}")
        text, arguments = self._kernel_text(name, body)
        self._kernels.append(Written(name, text, kind, line_in(origin)))
        indent = self._style.indent
        return RawStmt(listed(f"{name}<<<{shape}, 0, stream>>>", arguments, ";", 4 * indent, indent))

    def _kernel_text(self, name: str, body: Body) -> tuple[str, list[str]]:
        """With the names of its parameters, which the launcher has too."""
        body = flattened(body, self._serial.arrays, self._scope)
        for constant in reversed(self._staged.constants.values()):
            if constant.name in names(body) - declared(body):
                type = replace(constant.type, qualifiers=("const",))
                body = (laid_out(replace(constant, type=type), comments=()), *body)
        parameters = self._parameters(body)
        text = function_text(f"static __global__ void {name}", parameters, body, self._style)
        return text, [each.name for each in parameters]

    def _parameters(self, body: Body) -> list[Declare]:
        serial, free = self._serial, names(body) - declared(body)
        own = {name: Parameter(name, type, "", True) for name, type, _ in self._allocated}
        given = [each for each in (serial.arrays | own | serial.scalars).values() if each.name in free]
        locals = [Declare(each.type.plain, name) for name, each in self._staged.variables.items() if name in free]
        locals += [Declare(INT, name) for name in free & {self._locals["blocks"]}]
        return [*declarations_of(given, _stored(body, given, locals)), *locals]


def _stored(body: Body, given: Sequence[Parameter], locals: Sequence[Declare]) -> set[str]:
    """The arrays that cannot be pointers to const: those that it stores to, or takes a plain pointer into."""
    function = Function("", VOID, (*declarations_of(given, {each.name for each in given}), *locals), body)
    pointers = (
        each.value
        for each in find(body, Declare)
        if each.value and (each.type.pointers or each.type.is_reference) and not each.type.is_const
    )
    return Effects(function).stored(body).union(*map(root, pointers))


def _without_lone_braces(body: Body) -> Body:
    match body:
        case (Block(inner) as block,):
            return (laid_out(inner[0], comments=block.layout.comments), *inner[1:])
    return body


def _at_most(value: Name, limit: Expr) -> Expr:
    return Choice(Binary("<", value, limit), value, limit)


def _without_idle_declarations(body: Body) -> Body:
    """Those that nothing on the host uses any more."""
    while idle := [each for each in unused(body) if not any(find(each, Assign))]:
        body = replaced(body, *((each, ()) for each in idle))
    return body
