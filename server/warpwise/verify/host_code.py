"""What the host does around a launch, besides giving it a shape and arguments."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

from tree_sitter import Node

from warpwise.source.file import SourceFile
from warpwise.source.syntax import ancestors, code_children, declarator_name, descendants
from warpwise.source.tokens import spell, tokenize
from warpwise.verify.launched import AnyWorkload
from warpwise.workload.workload import Workload

_DEVICE_CALLS = (
    "cudaMemset", "cudaMemcpy", "cudaLaunch", "cudaGraphLaunch", "cudaDeviceSynchronize", "cudaStreamSynchronize",
    "cudaStreamWaitEvent", "cublas", "cufftExec", "thrust::", "cub::",
)  # fmt: skip
_DEFAULT_STREAMS = ("0", "NULL", "nullptr", "cudaStreamDefault", "cudaStreamLegacy")
_LOOPS = ("for_statement", "while_statement", "do_statement", "for_range_loop")
_BRANCHES = ("if_statement", "switch_statement", "conditional_expression", "while_statement")
_RELATIONS = ("<", "<=", ">", ">=", "==", "!=")


@dataclass(frozen=True)
class DeviceCall:
    name: str
    arguments: tuple[str, ...]
    comes_first: bool
    """It stands before the kernel's launch."""

    def __str__(self) -> str:
        return f"`{self.name}({', '.join(self.arguments)})` {'before' if self.comes_first else 'after'} the launch"


class HostCode:
    """The function that holds a workload's launch. It is empty for a kernel that is launched elsewhere."""

    def __init__(self, workload: AnyWorkload) -> None:
        self._workload = workload
        self._site = workload.site if isinstance(workload, Workload) else None
        holder = self._site if isinstance(workload, Workload) else workload
        self._function = holder.function if holder else None

    @property
    def function_name(self) -> str | None:
        declarator = self._function.child_by_field_name("declarator") if self._function else None
        return self._workload.source.text_of(declarator).partition("(")[0].strip() if declarator else None

    @property
    def stream(self) -> str | None:
        """None for the default stream. A local that only copies a stream stands for that stream."""
        if self._site is None or self._site.stream is None:
            return None
        stream = self._text(self._site.stream)
        for declarator in reversed(list(self._nodes("init_declarator"))):
            name, value = declarator_name(declarator), declarator.child_by_field_name("value")
            if name and value and self._text(name) == stream and not self._takes_address(stream):
                stream = self._text(value)
        return None if stream in _DEFAULT_STREAMS else stream

    @property
    def loops(self) -> list[str]:
        return loop_heads(self._site.node, self._workload.source) if self._site else []

    @property
    def device_calls(self) -> list[DeviceCall]:
        return [call for _, call in self.placed_calls]

    @property
    def placed_calls(self) -> Iterator[tuple[Node, DeviceCall]]:
        """All but the kernel's own launches. Another kernel's launch shape is left to that kernel's verdict."""
        if not isinstance(self._workload, Workload) or self._site is None:
            return
        own = {site.node for site in self._workload.source.launches_of(self._workload.kernel)}
        for call in self._nodes("call_expression"):
            callee, arguments = call.child_by_field_name("function"), call.child_by_field_name("arguments")
            if callee is None or arguments is None or call in own:
                continue
            is_launch = any(child.type == "kernel_call_syntax" for child in call.children)
            if is_launch or self._text(callee).startswith(_DEVICE_CALLS):
                name, texts = self._text(callee).partition("<")[0], tuple(map(self._text, code_children(arguments)))
                yield call, DeviceCall(name, texts, call.start_byte < self._site.node.start_byte)

    def argument_cleared_by(self, call: DeviceCall) -> int | None:
        """The position of the kernel's argument that the call fills before the launch."""
        passed = [self._text(node) for node in self._site.arguments] if self._site else []
        is_fill = call.name.startswith("cudaMemset") and call.comes_first and bool(call.arguments)
        return passed.index(call.arguments[0]) if is_fill and call.arguments[0] in passed else None

    @property
    def has_branches(self) -> bool:
        return any(self._nodes(*_BRANCHES))

    @property
    def compared_numbers(self) -> set[int]:
        comparisons = (node for node in self._nodes("binary_expression") if _operator(node) in _RELATIONS)
        numbers = (self._number(side) for node in comparisons for side in code_children(node))
        return {number for number in numbers if number}

    @property
    def may_raise_shared_limit(self) -> bool:
        source = self._workload.source
        return self._function is None or any("FuncSetAttribute" in each.text for each in (source, *source.headers))

    def _nodes(self, *types: str) -> Iterator[Node]:
        return descendants(self._function, *types) if self._function else iter(())

    def _text(self, node: Node) -> str:
        return _text(node, self._workload.source)

    def _takes_address(self, name: str) -> bool:
        """As `cudaStreamCreate(&name)` does."""
        return any(self._text(node).replace(" ", "") == f"&{name}" for node in self._nodes("pointer_expression"))

    def _number(self, node: Node) -> int | None:
        """A literal, or a shift or product of two."""
        words = [token.text.rstrip("uUlL") for token in tokenize(self._text(node)) if token.text not in "()"]
        with suppress(ValueError):
            match words:
                case [literal]:
                    return int(literal, 0)
                case [left, "<<", right]:
                    return int(left, 0) << min(int(right, 0), 64)
                case [left, "*", right]:
                    return int(left, 0) * int(right, 0)
        return None


def loop_heads(node: Node, source: SourceFile) -> list[str]:
    """Of the loops that repeat the node."""
    return [
        "; ".join(_text(part, source) for part in code_children(loop) if part != loop.child_by_field_name("body"))
        for loop in ancestors(node)
        if loop.type in _LOOPS
    ]


def _text(node: Node, source: SourceFile) -> str:
    return spell(tokenize(source.expand(source.text_of(node), node.start_byte)))


def are_alternatives(workloads: Sequence[AnyWorkload]) -> bool:
    """No run of the host reaches more than one of these launches."""
    nodes = [workload.site.node for workload in workloads if isinstance(workload, Workload) and workload.site]
    ordered = sorted(nodes, key=lambda node: node.start_byte)
    return len(nodes) == len(workloads) and all(_excludes(*pair) for pair in combinations(ordered, 2))


def _excludes(earlier: Node, later: Node) -> bool:
    around_later = set(ancestors(later))
    for node in ancestors(earlier):
        if node in around_later:
            return earlier != later and node.type == "if_statement"
        last = code_children(node)[-1].type
        if node.type == "case_statement" and last == "break_statement" and node.parent in around_later:
            return True
        if node.type in ("compound_statement", "case_statement") and last == "return_statement":
            return True
    return False


def _operator(node: Node) -> str | None:
    operator = node.child_by_field_name("operator")
    return operator.type if operator else None
