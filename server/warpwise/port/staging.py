"""Decides where each scalar of a plan lives, and gathers the statements between kernels into launches of one thread."""

from dataclasses import dataclass, replace

from warpwise.ir.nodes import Assign, Body, Declare, Do, If, Index, Loop, Name, Node, Stmt, Unary, While
from warpwise.ir.tree import Tree, declared, find, mapped, names, renamed, replaced, walk
from warpwise.port.declining import beyond_analysis
from warpwise.port.obstacles import own_parts
from warpwise.port.planning import Plan
from warpwise.port.serial import Serial, Swap
from warpwise.port.steps import Fold, Kernel, Single


@dataclass(frozen=True)
class Staged:
    serial: Serial
    body: Body
    """Host statements and kernels."""
    variables: dict[str, Declare]
    """The host's, with the counters of its loops."""
    constants: dict[str, Declare]
    """The locals and tables that each kernel declares for itself."""
    on_device: dict[str, Declare]
    """The scalars that live in device memory between kernels."""


def staged(plan: Plan) -> Staged:
    return _Staging(plan).result()


def _has_kernel(statement: Stmt) -> bool:
    return any(find(statement, Kernel))


def _outer(body: Body) -> list[Stmt]:
    """The statements outside the kernels, and the kernels themselves."""
    found: list[Stmt] = []
    for each in body:
        found.append(each)
        if isinstance(each, If) and _has_kernel(each):
            found += _outer((*each.then, *each.otherwise))
        elif isinstance(each, Loop | While):
            found += _outer((*getattr(each, "setup", ()), *each.body))
    return found


def _without_address(node: Node) -> Node | None:
    """`&a[i]` loads nothing, which shows in `a + i`."""
    match node:
        case Declare(value=Unary("&", Index(Name() as base, index))):
            return replace(node, value=base + index)
    return None


class _Staging:
    def __init__(self, plan: Plan) -> None:
        self._serial = serial = plan.serial
        self._body = self._with_own_names(mapped(plan.body, _without_address), set())
        self._effects = serial.analysed(self._body).effects
        self._declared = {each.name: each for each in _outer(self._body) if isinstance(each, Declare)}
        self._constants: dict[str, Declare] = {}
        assigned = self._effects.assigned(self._body)
        for name, each in self._declared.items():
            own = names(own_parts(each)) & {*self._declared, *serial.scalars, *serial.arrays, *declared(self._body)}
            if (
                each.value
                and name not in assigned
                and (each.type.is_const or each.extents)
                and own <= self._constants.keys()
            ):
                self._constants[name] = each
        self._device: set[str] = set()

    def _with_own_names(self, body: Body, seen: set[str]) -> Body:
        """Two branches may each declare a name, but the launcher has one place for it."""
        result: list[Stmt] = []
        while body:
            statement = body[0]
            if isinstance(statement, Declare) and statement.name in seen and not any(find(body, Fold)):
                body = renamed(body, {statement.name: self._serial.names.fresh(statement.name)})
                continue
            if isinstance(statement, Declare):
                seen.add(statement.name)
            elif isinstance(statement, If) and _has_kernel(statement):
                statement = replace(
                    statement,
                    then=self._with_own_names(statement.then, seen),
                    otherwise=self._with_own_names(statement.otherwise, seen),
                )
            elif isinstance(statement, Loop | While):
                statement = replace(statement, body=self._with_own_names(statement.body, seen))
            result.append(statement)
            body = body[1:]
        return tuple(result)

    def result(self) -> Staged:
        outer = [each for each in _outer(self._body) if isinstance(each, Kernel) or not _has_kernel(each)]
        known = -1
        while known != len(self._device):
            known = len(self._device)
            for each in filter(self._needs_device, outer):
                own = {each.name} if isinstance(each, Declare) else set()
                self._device |= (self._effects.assigned(each) | own) & self._declared.keys()
        body = self._block(self._body)
        kernels = list(find(body, Kernel))
        on_device = {}
        for name in sorted(self._device):
            users = [
                each
                for each in kernels
                if name in names(each) | declared(each) or (isinstance(each, Fold) and name in each.carried.names)
            ]
            if len(users) > 1 or (users and not self._is_own(users[0], name)):
                on_device[name] = self._declared[name]
        stores = [
            (each, (Do(Assign("=", Name(each.name), each.value), layout=each.layout),) if each.value else ())
            for each in find(body, Declare)
            if on_device.get(each.name) is each
            or (each.name in on_device and any(each is one for one in _outer(self._body)))
        ]
        variables = {
            name: each for name, each in self._declared.items() if name not in self._device | self._constants.keys()
        }
        variables |= {each.counter: Declare(each.type, each.counter) for each in _outer(body) if isinstance(each, Loop)}
        return Staged(self._serial, replaced(body, *stores), variables, self._constants, on_device)

    def _is_own(self, kernel: Kernel, name: str) -> bool:
        """Whether one thread of one launch declares it and makes every use of it."""
        if isinstance(kernel, Fold):
            return name in declared((*kernel.before, *kernel.after)) and (
                name in kernel.carried.names or name not in names(kernel.loop)
            )
        return isinstance(kernel, Single) and name in declared(kernel.body)

    def _needs_device(self, statement: Tree) -> bool:
        if isinstance(statement, Declare) and statement.name in self._constants:
            return False
        own = {statement.name} if isinstance(statement, Declare) else set()
        return any(isinstance(each, Kernel | Index) for each in walk(statement)) or bool(
            (names(statement) | own) & self._device
        )

    def _block(self, body: Body) -> Body:
        steps: list[Stmt] = []
        for statement in body:
            last = steps[-1] if steps else None
            if not isinstance(statement, Kernel) and _has_kernel(statement):
                steps.append(self._control(statement))
            elif isinstance(statement, Fold) and isinstance(last, Single) and self._may_follow(last.body, statement):
                steps[-1] = replace(statement, before=last.body)
            elif isinstance(statement, Kernel) and not isinstance(statement, Single):
                steps.append(statement)
            elif not self._needs_device(statement):
                # It may as well come first, and leave the thread's statements together.
                changed = self._effects.assigned(statement) | {
                    name for each in find(statement, Swap) for name in (each.first, each.second)
                }
                is_free = isinstance(last, Single | Fold) and changed.isdisjoint(names(last))
                steps.insert(len(steps) - is_free, statement)
            else:
                own = self._for_one_thread(statement)
                if isinstance(last, Single):
                    steps[-1] = replace(last, body=(*last.body, *own))
                elif isinstance(last, Fold):
                    steps[-1] = replace(last, after=(*last.after, *own))
                else:
                    steps.append(Single(own))
        return tuple(each for each in steps if not (isinstance(each, Single) and self._is_idle(each)))

    def _is_idle(self, single: Single) -> bool:
        """It only declares scalars, which have their place in memory without it."""
        return all(isinstance(each, Declare) and each.value is None for each in single.body)

    def _for_one_thread(self, statement: Stmt) -> Body:
        if any(find(statement, Swap)) or (
            isinstance(statement, Declare) and (statement.type.pointers or statement.extents)
        ):
            raise beyond_analysis(
                "this pointer or array depends on data, and is shared between parallel loops", statement
            )
        return statement.body if isinstance(statement, Single) else (statement,)

    def _control(self, statement: Stmt) -> Stmt:
        if self._needs_device(own_parts(statement)):
            raise beyond_analysis("this test needs a result that only the device has", statement)
        if isinstance(statement, If):
            return replace(statement, then=self._block(statement.then), otherwise=self._block(statement.otherwise))
        assert isinstance(statement, Loop | While)
        return replace(statement, body=self._block(statement.body))

    def _may_follow(self, body: Body, fold: Fold) -> bool:
        """Whether the statements may wait until the first launch of the reduction is over."""
        written = self._effects.assigned(body) | declared(body)
        arrays = (self._effects.stored(body) & self._arrays(fold.loop)) | (
            self._effects.stored(fold.loop) & self._arrays(body)
        )
        is_aliased = bool(self._serial.handles) and bool(self._effects.stored((*body, fold.loop)))
        return not (arrays or is_aliased or written & (names(fold.loop) - fold.carried.names))

    def _arrays(self, tree: Tree) -> set[str]:
        return {array for name in names(tree) for array in self._effects.buffers_behind(name)}
