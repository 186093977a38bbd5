"""Finds the elements of memory that a loop updates and that can live in registers meanwhile."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tree_sitter import Node

from warpwise.rewrites.algebra import Algebra
from warpwise.rewrites.aliasing import buffers_behind
from warpwise.rewrites.outline import Span
from warpwise.rewrites.phrases import callees, free_names, operator_of, substituted, unwrapped, words
from warpwise.rewrites.polynomial import Polynomial
from warpwise.rewrites.variables import LOOPS, Code, Variable
from warpwise.source.syntax import ancestors, code_children, descendants, enclosing, node_text
from warpwise.source.tokens import tokenize

_ORDERING = ("__sync", "__threadfence", "atomic", "__shfl", "__ballot", "asm", "__asm", "volatile")
_ACCESSES = ("subscript_expression", "pointer_expression")


@dataclass(frozen=True)
class Accumulator:
    pointer: Variable
    buffer: str
    accesses: Sequence[Node]
    """All that the promotion replaces, in order."""
    initial: Node | None
    """The assignment before the loop that it takes over."""


@dataclass(frozen=True)
class Promotion:
    loop: Node
    statements: Sequence[Node]
    """The loop, with the statements before and after it that set or finish the same elements."""
    accumulators: Sequence[Accumulator]
    guard: str | None
    """The condition for the loop to run at all, if the elements may be touched only then."""
    other_buffers: frozenset[str]


def promotion_at(code: Code, loop: Node) -> Promotion | None:
    """Of all the elements that the loop updates, or failing that of one."""
    targets = (target for node in descendants(loop, "expression_statement") if (target := _target(node)))
    addresses = dict.fromkeys(address for each in targets if (address := _address(code, each, loop.start_byte)))
    possible = [each for each in addresses if _promote(code, loop, [loop], [each])]
    for chosen in (possible, *([each] for each in possible)) if possible else ():
        for statements in (_with_neighbours(code, loop, chosen), [loop]):
            promotion = _promote(code, loop, statements, chosen)
            if promotion and (promotion := _guarded(code, promotion)):
                return promotion
    return None


def _target(statement: Node) -> Node | None:
    """The element that the statement assigns to or steps."""
    expression = next(iter(code_children(statement)), statement)
    if statement.type != "expression_statement":
        return None
    if expression.type not in ("assignment_expression", "update_expression"):
        return None
    target = unwrapped(code_children(expression)[0])
    return target if target.type in _ACCESSES else None


def _pointer(code: Code, access: Node) -> Variable | None:
    """The `p` of `p[i]`, `*p` or `*(p + i)`."""
    base = unwrapped(code_children(access)[0])
    while base.type == "binary_expression" and operator_of(base) in ("+", "-"):
        base = unwrapped(code_children(base)[0])
    variable = code.variable(node_text(base), base.start_byte)
    if variable is None or operator_of(access) == "&" or variable.is_global or "volatile" in variable.qualifiers:
        return None
    brackets = node_text(variable.declarator).partition("=")[0].count("[")
    is_pointer = (variable.marks.count("*"), brackets) in ((1, 0), (0, 1) if variable.is_parameter else ())
    return variable if is_pointer and variable.type != "auto" else None


def _address(code: Code, access: Node, at: int) -> Polynomial | None:
    """None unless the access means the same element at `at` as where it stands."""
    text = code.text(access.byte_range)
    if _pointer(code, access) is None or code.has_effects(text, at) or not code.is_stable(text, at, access.start_byte):
        return None
    base, *rest = code_children(access)
    parts = [base, *(each for indices in rest for each in code_children(indices))]
    loaded = [_pointer(code, each) for part in parts for each in descendants(part, *_ACCESSES)]
    if not all(each and "const" in each.qualifiers for each in loaded):
        return None
    texts = [code.text(part.byte_range) for part in parts]
    if not loaded and not all(code.is_movable(each, at, at) for each in texts):
        return None
    return Algebra(code).value(" + ".join(f"({each})" for each in texts), at)


def _with_neighbours(code: Code, loop: Node, addresses: Sequence[Polynomial]) -> list[Node]:
    if loop.parent is None or loop.parent.type != "compound_statement":
        return [loop]
    siblings = [each for each in code_children(loop.parent) if not each.type.startswith("preproc")]
    first = last = siblings.index(loop)

    def address_of(statement: Node) -> Polynomial | None:
        target = _target(statement)
        return _address(code, target, loop.start_byte) if target else None

    pending = set(addresses)
    for index in reversed(range(first)):
        if (address := address_of(siblings[index])) in pending:
            pending.remove(address)
            first = index
    while last + 1 < len(siblings) and address_of(siblings[last + 1]) in addresses:
        last += 1
    return siblings[first : last + 1]


def _promote(code: Code, loop: Node, statements: Sequence[Node], addresses: Sequence[Polynomial]) -> Promotion | None:
    """None if anything else in the statements may see the elements."""
    span = statements[0].start_byte, statements[-1].end_byte
    if _is_interrupted(code, statements, span):
        return None
    nodes = [node for statement in statements for node in descendants(statement, *_ACCESSES)]
    located = {node: address for node in nodes if (address := _address(code, node, loop.start_byte))}
    touched = _buffers_touched(code, span)
    accumulators = []
    for address in addresses:
        accumulator = _accumulator(code, loop, statements, [node for node in located if located[node] == address])
        known = (node for node, other in located.items() if (other - address).constant is not None)
        accounted = {each.start_byte for node in known for each in descendants(code_children(node)[0], "identifier")}
        if accumulator is None or any(accumulator.buffer in touched[at] for at in touched.keys() - accounted):
            return None
        accumulators.append(accumulator)
    return Promotion(loop, statements, accumulators, None, frozenset().union(*touched.values()))


def _accumulator(code: Code, loop: Node, statements: Sequence[Node], accesses: Sequence[Node]) -> Accumulator | None:
    first = accesses[0]
    pointer = _pointer(code, first)
    buffers = buffers_behind(code, pointer) if pointer else set()
    if pointer is None or len(buffers) != 1 or not all(map(_is_plain_use, accesses)):
        return None
    if not code.is_stable(code.text(first.byte_range), first.start_byte, statements[-1].end_byte - 1):
        return None
    initial = next((code_children(each)[0] for each in statements if _target(each) == first), None)
    if first.start_byte < loop.start_byte and (initial is None or initial.type != "assignment_expression"):
        return None
    return Accumulator(pointer, buffers.pop(), accesses, initial)


def _is_plain_use(access: Node) -> bool:
    """Not one that keeps the element's address."""
    user = next(each for each in ancestors(access) if each.type not in ("parenthesized_expression", "field_expression"))
    is_bound = user.type == "init_declarator" and user.children[0].type == "reference_declarator"
    return not is_bound and not (user.type == "pointer_expression" and operator_of(user) == "&")


def _buffers_touched(code: Code, span: Span) -> dict[int, set[str]]:
    """By the offset of the name, or of the macro or helper that hides it."""
    touched: dict[int, set[str]] = {}
    for token in code.tokens_in(span):
        variable = code.variable(token.text, token.start)
        hidden = code.words_reached([token]) if code.definitions(token.text) and variable is None else set()
        is_macro = any(each.kind == "macro" for each in code.definitions(token.text))
        others = (code.variable(name, token.start) for name in hidden)
        for each in (variable, *(each for each in others if each and (is_macro or each.is_global))):
            if each and (buffers := buffers_behind(code, each)):
                touched.setdefault(token.start, set()).update(buffers)
    return touched


def _is_interrupted(code: Code, statements: Sequence[Node], span: Span) -> bool:
    """Whether other threads may look at memory meanwhile, or control may leave before the store."""
    tokens = code.tokens_in(span)
    reached = code.words_reached(tokens)
    expanded = words(code.source.expand(code.text(span), span[0]))
    if any(word.startswith(_ORDERING) or word in ("sync", "arrive_and_wait") for word in reached):
        return True
    jumps = [
        each for statement in statements for each in descendants(statement, "break_statement", "continue_statement")
    ]
    if {"return", "goto"} & set(expanded) or sum(word in ("break", "continue") for word in expanded) != len(jumps):
        return True
    is_conditional = any(code.source.has_conditional_code(each.parent or each) for each in statements)
    return is_conditional or any((enclosing(jump, *LOOPS) or code.source.root).start_byte < span[0] for jump in jumps)


def _guarded(code: Code, promotion: Promotion) -> Promotion | None:
    """An element that nothing sets before the loop may be touched only if the loop would have touched it."""
    loop, unset = promotion.loop, [each for each in promotion.accumulators if each.initial is None]
    if not unset:
        return promotion
    if not all(any(_always_runs(loop, access) for access in each.accesses) for each in unset):
        return None
    condition = _entry_condition(code, loop)
    if condition is None or (condition and len(promotion.statements) > 1):
        return None
    return Promotion(loop, promotion.statements, promotion.accumulators, condition or None, promotion.other_buffers)


def _always_runs(loop: Node, access: Node) -> bool:
    """Whether the first iteration is sure to write the element."""
    statement, body = enclosing(access, "expression_statement"), loop.child_by_field_name("body")
    if statement is None or body is None or _target(statement) != access:
        return False
    if statement not in (code_children(body) if body.type == "compound_statement" else [body]):
        return False
    return all(
        each.start_byte > access.start_byte for each in descendants(body, "break_statement", "continue_statement")
    )


def _entry_condition(code: Code, loop: Node) -> str | None:
    """Empty if the loop always runs. None if that cannot be asked beforehand."""
    condition = loop.child_by_field_name("condition")
    if loop.type == "do_statement":
        return ""
    if condition is None:
        return None
    condition, starts = unwrapped(condition), dict(_starts(code, loop.child_by_field_name("initializer")))
    text = code.text(condition.byte_range)
    if None in starts.values() or any(
        code.has_effects(each or "", loop.start_byte) for each in (text, *starts.values())
    ):
        return None
    values = {name: value for name, value in starts.items() if value}
    hidden = {name for callee in (*callees(tokenize(text)), *free_names(text)) for name in _macro_words(code, callee)}
    if not hidden.isdisjoint(values) or any(not set(free_names(each)).isdisjoint(values) for each in values.values()):
        return None
    operator = operator_of(condition)
    if operator not in ("<", "<="):
        return substituted(text, values)
    left, right = (substituted(code.text(each.byte_range), values) for each in code_children(condition))
    low, high = (Algebra(code).value(each, loop.start_byte).constant for each in (left, right))
    if low is not None and high is not None and 0 <= low < high:
        return ""
    return f"{right} {operator.replace('<', '>')} {left}" if left.isdigit() else substituted(text, values)


def _macro_words(code: Code, name: str) -> set[str]:
    return code.words_reached(tokenize(name)) - {name} if code.definitions(name) else set()


def _starts(code: Code, initialiser: Node | None) -> Iterator[tuple[str, str | None]]:
    """The first value of each counter, with the type that the loop's own test sees it in."""
    if initialiser is None:
        return
    is_declaration = initialiser.type == "declaration"
    for each in initialiser.children_by_field_name("declarator") if is_declaration else [initialiser]:
        parts = code_children(each)
        is_plain = len(parts) == 2 and parts[0].type == "identifier" and each.children[1].type == "="
        variable = code.variable(node_text(parts[0]), each.start_byte) if is_plain else None
        if variable is None:
            yield "", None
            continue
        text = code.text(parts[1].byte_range)
        sources = [
            code.variable(name, each.start_byte) for name in free_names(code.source.expand(text, each.start_byte))
        ]
        is_alike = variable.type == "auto" or all(other and other.type == variable.type for other in sources)
        is_same = is_alike and ("-" not in text or variable.type == "int")
        yield variable.name, text if is_same else substituted(f"({variable.type})$", {"$": text})
