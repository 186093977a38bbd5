"""Other ways to write the same kernel, made on its syntax tree. It shares no code with the rewrites that it tests.

The kernel's name and the host code stay as they are, so the same spec serves. Sizes are taken not to be negative.
"""

from collections.abc import Callable, Collection, Iterator
from itertools import product
from random import Random
from textwrap import dedent, indent

from tree_sitter import Node

from warpwise.source.syntax import ancestors, code_children, declarator_name, descendants, enclosing, node_text, parse
from warpwise.source.tokens import tokenize

Edit = tuple[int, int, str]
"""A span of bytes, and the text that takes its place."""

_STEP = "    "
_LOOPS = ("for_statement", "while_statement", "do_statement")
_OPPOSITES = {"<": ">=", ">=": "<", ">": "<=", "<=": ">", "==": "!=", "!=": "=="}
_COORDINATES = {"threadIdx", "blockIdx", "blockDim", "gridDim"}
_ARITHMETIC = ("binary_expression", "parenthesized_expression", "unary_expression", "update_expression")
_SYLLABLES = ("ba", "de", "ki", "lo", "mu", "na", "po", "ru", "se", "ti", "vo", "zu")


def respelled(text: str, kinds: Collection[str], seed: int = 0) -> str:
    """`kinds` are keys of `KINDS`. One that finds nothing to respell leaves the text alone."""
    if unknown := set(kinds) - set(KINDS):
        raise ValueError(f"no respelling is named {min(unknown)}; there is: {', '.join(KINDS)}")
    random = Random(seed)
    for kind in (each for each in KINDS if each in kinds):
        while edits := list(KINDS[kind](parse(text.encode()), random)):
            text = _edited(text, edits)
            if kind != "while_loops":
                break
    return text


def _edited(text: str, edits: list[Edit]) -> str:
    data = text.encode()
    for start, end, new in sorted(edits, reverse=True):
        data = data[:start] + new.encode() + data[end:]
    return data.decode()


def _renamed(root: Node, random: Random) -> Iterator[Edit]:
    """The parameters and locals of device code, but for those that a macro's body names."""
    taken = {token.text for token in tokenize(node_text(root))}
    in_macros = {token.text for body in descendants(root, "preproc_arg") for token in tokenize(node_text(body))}
    fresh = [name for name in map("".join, product(_SYLLABLES, repeat=2)) if name not in taken]
    for function in _functions(root, "__global__", "__device__"):
        old = sorted(_types_of(function).keys() - in_macros)
        new = dict(zip(old, random.sample(fresh, len(old)), strict=True))
        for name in descendants(function, "identifier", "type_identifier"):
            if node_text(name) in new:
                yield *name.byte_range, new[node_text(name)]


def _guards(root: Node, _: Random) -> Iterator[Edit]:
    """An early return becomes an `if` around the rest, and an `if` that ends the kernel becomes an early return."""
    for kernel in _functions(root, "__global__"):
        body = _field(kernel, "body")
        statements = code_children(body)
        guards = [each for each in statements if each.type == "if_statement" and not _field(each, "alternative")]
        exits = [each for each in guards if _inside(_field(each, "consequence")).strip() == "return;"]
        if exits and exits[-1] != statements[-1]:
            guard, margin = exits[-1], _margin(exits[-1])
            rest = indent(_between(body, guard.end_byte, statements[-1].end_byte).lstrip("\n"), _STEP)
            yield guard.start_byte, statements[-1].end_byte, f"if ({_negated(guard, kernel)}) {{\n{rest}\n{margin}}}"
        elif guards and guards[-1] == statements[-1] and _has_distinct_names(_field(guards[-1], "consequence"), kernel):
            guard = guards[-1]
            rest = indent(_inside(_field(guard, "consequence")), _margin(guard))
            yield *guard.byte_range, f"if ({_negated(guard, kernel)}) return;\n{rest}"


def _negated(guard: Node, function: Node) -> str:
    types = _types_of(function)

    def negation(node: Node, within: str = "") -> str:
        operator = _operator(node)
        if node.type == "binary_expression" and operator in ("&&", "||"):
            other = "||" if operator == "&&" else "&&"
            both = f" {other} ".join(negation(side, other) for side in code_children(node))
            return f"({both})" if within not in ("", other) else both
        # A comparison of floats has no opposite, for either may be NaN.
        names = [node_text(name) for name in descendants(node, "identifier")]
        if operator in _OPPOSITES and all(_is_integer(types.get(name, "int")) for name in names):
            return f" {_OPPOSITES[operator]} ".join(map(node_text, code_children(node)))
        return f"!({node_text(node)})"

    return negation(code_children(_field(guard, "condition"))[0])


def _while_loops(root: Node, _: Random) -> Iterator[Edit]:
    """One loop a call, since loops nest."""
    for function in _functions(root, "__global__", "__device__"):
        for loop in descendants(function, "for_statement"):
            start, condition, update, body = (
                _field(loop, name) for name in ("initializer", "condition", "update", "body")
            )
            continues = any(enclosing(each, *_LOOPS) == loop for each in descendants(body, "continue_statement"))
            has_pragma = loop.prev_named_sibling and loop.prev_named_sibling.type == "preproc_call"
            if continues or has_pragma or not (start and condition and update):
                continue
            steps = indent(f"{_inside(body)}\n{node_text(update)};", _STEP)
            text = f"{node_text(start).rstrip(';')};\nwhile ({node_text(condition)}) {{\n{steps}\n}}"
            if loop.parent.type != "compound_statement" or not _has_distinct_names(start, function):
                text = f"{{\n{indent(text, _STEP)}\n}}"
            yield *loop.byte_range, indent(text, _margin(loop)).lstrip()
            return


def _pointer_arithmetic(root: Node, _: Random) -> Iterator[Edit]:
    for function in _functions(root, "__global__", "__device__"):
        types = _types_of(function)
        for access in descendants(function, "subscript_expression"):
            array, brackets = code_children(access)
            if not types.get(node_text(array), "").endswith("*"):
                continue
            index = code_children(brackets)[0]
            needs_brackets = index.type == "conditional_expression" or _operator(index) not in ("", "+", "*", "/", "%")
            opening, closing = ("(", ")") if needs_brackets else ("", "")
            is_tight = access.parent.type in ("field_expression", "update_expression", "subscript_expression")
            if is_tight or _operator(access.parent) == "/":
                yield access.start_byte, index.start_byte, f"(*({node_text(array)} + {opening}"
                yield index.end_byte, access.end_byte, f"{closing}))"
            else:
                yield access.start_byte, index.start_byte, f"*({node_text(array)} + {opening}"
                yield index.end_byte, access.end_byte, f"{closing})"


def _size_t(root: Node, _: Random) -> Iterator[Edit]:
    """For the indices and counters that start at no less than zero, and that meet no subtraction."""
    for kernel in _functions(root, "__global__"):
        widened = set(_COORDINATES)
        for declaration in descendants(kernel, "declaration"):
            type, declarators = _field(declaration, "type"), declaration.children_by_field_name("declarator")
            if node_text(type) != "int" or len(declarators) != 1 or not (value := _field(declarators[0], "value")):
                continue
            name = node_text(_field(declarators[0], "declarator"))
            names = {node_text(each) for each in descendants(value, "identifier")}
            is_index = bool(names & widened) or declaration.parent.type == "for_statement"
            is_computed = not any(descendants(value, "subscript_expression", "call_expression"))
            uses = [each for each in descendants(declaration.parent, "identifier") if node_text(each) == name]
            if name.isidentifier() and is_index and is_computed and not any(map(_needs_int, (value, *uses))):
                widened.add(name)
                yield *type.byte_range, "size_t"


def _needs_int(node: Node) -> bool:
    """It takes part in a subtraction, or it picks among a function's overloads."""
    while node.parent.type in (*_ARITHMETIC, "conditional_expression") or _operator(node.parent) == "-=":
        node = node.parent
    has_minus = any(token.text in ("-", "--", "-=") for token in tokenize(node_text(node)))
    return has_minus or node.parent.type in ("argument_list", "initializer_list")


def _helper_functions(root: Node, random: Random) -> Iterator[Edit]:
    """For about half of the places, which leaves some for the macros."""
    for kernel in _functions(root, "__global__")[:1]:
        types, calls = _types_of(kernel), []
        for axis, index in _thread_indices(kernel):
            type = "size_t" if any(descendants(index, "cast_expression", "call_expression")) else "unsigned"
            calls.append((index, f"place_{axis}()", f"{type} place_{axis}() {{ return {node_text(index)}; }}"))
        for index, parts in _flat_indices(kernel):
            used = {types.get(part) for part in parts}
            if used <= {"int", "size_t"}:
                type, name = ("int", "cell") if used == {"int"} else ("size_t", "far_cell")
                definition = f"{type} {name}({type} r, {type} c, {type} pitch) {{ return r * pitch + c; }}"
                calls.append((index, f"{name}({', '.join(parts)})", definition))
        chosen = random.sample(calls, (len(calls) + 1) // 2)
        yield from _defined_before(kernel, [(node, call, f"__device__ inline {text}") for node, call, text in chosen])


def _index_macros(root: Node, _: Random) -> Iterator[Edit]:
    for kernel in _functions(root, "__global__")[:1]:
        uses = [
            (index, f"PLACE_{axis.upper()}", f"#define PLACE_{axis.upper()} ({node_text(index)})")
            for axis, index in _thread_indices(kernel)
        ]
        definition = "#define CELL(r, c, pitch) ((r) * (pitch) + (c))"
        uses += [(index, f"CELL({', '.join(parts)})", definition) for index, parts in _flat_indices(kernel)]
        yield from _defined_before(kernel, uses)


def _defined_before(kernel: Node, uses: list[tuple[Node, str, str]]) -> Iterator[Edit]:
    """Each use is a node, the text for it, and the definition which that text needs."""
    first = enclosing(kernel, "template_declaration") or kernel
    while first.prev_sibling and first.prev_sibling.type == "comment":
        first = first.prev_sibling
    if definitions := dict.fromkeys(definition for *_, definition in uses):
        yield first.start_byte, first.start_byte, "\n".join(definitions) + "\n\n"
    yield from ((*node.byte_range, text) for node, text, _ in uses)


def _thread_indices(kernel: Node) -> Iterator[tuple[str, Node]]:
    """For each axis, the first initialiser like `blockIdx.x * 256 + threadIdx.x` that names nothing of the kernel's."""
    own, found = _types_of(enclosing(kernel, "template_declaration") or kernel), {}
    for value in filter(None, (_field(each, "value") for each in descendants(kernel, "init_declarator"))):
        names = {node_text(name) for name in descendants(value, "identifier")}
        last = node_text(code_children(value)[-1]) if _operator(value) == "+" else ""
        if last.startswith("threadIdx.") and "blockIdx" in names and not names & own.keys():
            found.setdefault(last[-1], value)
    yield from found.items()


def _flat_indices(kernel: Node) -> Iterator[tuple[Node, tuple[str, str, str]]]:
    """The outermost subscripts like `row * pitch + column`, each with its row, column and pitch."""
    taken: set[Node] = set()
    for brackets in descendants(kernel, "subscript_argument_list"):
        index = code_children(brackets)[0]
        if _operator(index) == "+" and _operator(_field(index, "left")) == "*" and taken.isdisjoint(ancestors(index)):
            taken.add(index)
            row, pitch = map(node_text, code_children(_field(index, "left")))
            yield index, (row, node_text(_field(index, "right")), pitch)


def _functions(root: Node, *qualifiers: str) -> list[Node]:
    functions = descendants(root, "function_definition")
    return [each for each in functions if any(child.type in qualifiers for child in each.children)]


def _declared(scope: Node) -> Iterator[tuple[str, str]]:
    for declaration in descendants(scope, "declaration", "parameter_declaration"):
        for declarator in declaration.children_by_field_name("declarator"):
            if name := declarator_name(declarator):
                wrappers = {each.type for each in ancestors(name) if each.start_byte >= declarator.start_byte}
                suffix = "[]" if "array_declarator" in wrappers else "*" * ("pointer_declarator" in wrappers)
                yield node_text(name), node_text(_field(declaration, "type")) + suffix


def _types_of(scope: Node) -> dict[str, str]:
    return dict(_declared(scope))


def _has_distinct_names(part: Node, function: Node) -> bool:
    """What the part declares can move out of its braces."""
    inside, everywhere = ([name for name, _ in _declared(each)] for each in (part, function))
    return all(inside.count(name) == everywhere.count(name) for name in inside)


def _is_integer(type: str) -> bool:
    return not type.endswith(("*", "]")) and any(word in type for word in ("int", "size_t", "unsigned", "long"))


def _inside(statement: Node) -> str:
    """Its lines without braces or margin."""
    if statement.type == "compound_statement":
        return dedent(node_text(statement)[1:-1].strip("\n").rstrip())
    return dedent(_margin(statement) + node_text(statement))


def _margin(node: Node) -> str:
    *_, root = ancestors(node)
    line = _between(root, root.start_byte, node.start_byte).rpartition("\n")[2]
    return line[: len(line) - len(line.lstrip())]


def _between(node: Node, start: int, end: int) -> str:
    return node.text[start - node.start_byte : end - node.start_byte].decode()


def _field(node: Node, name: str) -> Node:
    return node.child_by_field_name(name)


def _operator(node: Node) -> str:
    operator = node.child_by_field_name("operator") if node.type != "field_expression" else None
    return operator.type if operator else ""


# In the order in which they are applied: the later ones hide what the earlier ones look for.
KINDS: dict[str, Callable[[Node, Random], Iterator[Edit]]] = {
    "renamed": _renamed,
    "guards": _guards,
    "size_t": _size_t,
    "while_loops": _while_loops,
    "helper_functions": _helper_functions,
    "index_macros": _index_macros,
    "pointer_arithmetic": _pointer_arithmetic,
}
