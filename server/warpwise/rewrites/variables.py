"""Which variable a name means at a place in the file, and what was last written to it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from tree_sitter import Node

from warpwise.rewrites.outline import QUERIES, Outline, Span
from warpwise.rewrites.phrases import ASSIGNMENTS, STEPS, free_names, is_free_name, split_arguments, words
from warpwise.source.file import SourceFile
from warpwise.source.kernels import is_dispatched
from warpwise.source.syntax import ancestors, declarator_name, descendants, enclosing, node_text
from warpwise.source.tokens import Token, after_group, text_at, tokenize

LOOPS = ("for_statement", "while_statement", "do_statement", "for_range_loop")
_PARAMETERS = ("parameter_declaration", "optional_parameter_declaration")
_FUNCTIONS = ("function_definition", "lambda_expression", "template_declaration")
_SCOPES = ("compound_statement", "if_statement", "switch_statement", "translation_unit", *LOOPS)


@dataclass(frozen=True)
class Variable:
    name: str
    start: int
    """Of its name."""
    type: str
    """Without qualifiers, stars or extents."""
    declarator: Node
    declaration: Node
    scope: Node

    @property
    def is_global(self) -> bool:
        return self.scope.parent is None

    @property
    def is_parameter(self) -> bool:
        return self.declaration.type in _PARAMETERS

    @property
    def marks(self) -> list[str]:
        """The `*`, `&` and qualifiers that stand before its name in the declarator."""
        return words(node_text(self.declarator)[: self.start - self.declarator.start_byte])

    @property
    def qualifiers(self) -> set[str]:
        declarators = self.declaration.children_by_field_name("declarator")
        return {node_text(child) for child in self.declaration.children if child not in declarators}


class Code(Outline):
    """An outline that knows the variables too."""

    def variable(self, name: str, at: int) -> Variable | None:
        visible = (each for each in reversed(self.variables.get(name, [])) if each.start <= at < each.scope.end_byte)
        return next(visible, None)

    @cached_property
    def variables(self) -> dict[str, list[Variable]]:
        found = defaultdict(list)
        for node in descendants(self.source.root, "declaration", "for_range_loop", *_PARAMETERS):
            type, scope = node.child_by_field_name("type"), _scope_of(node)
            for declarator in node.children_by_field_name("declarator"):
                name = declarator_name(declarator)
                if not (name and type and scope):
                    continue
                # In a function, `dim3 block(a, b);` may be parsed as a prototype.
                if scope.parent or node_text(type) == "dim3" or declarator.type != "function_declarator":
                    variable = Variable(node_text(name), name.start_byte, node_text(type), declarator, node, scope)
                    found[variable.name].append(variable)
        return found

    def node_at(self, byte: int) -> Node:
        return self.source.root.descendant_for_byte_range(byte, byte + 1) or self.source.root

    def uses(self, variable: Variable) -> list[int]:
        """The offsets of its mentions after the declaration, and of the macros that mention it."""
        direct = [self.tokens[index].start for index in self.mentions(variable.name)]
        hidden = [start for start, tokens in self._invocations if variable.name in self._added_names(start, tokens)]
        starts = (start for start in {*direct, *hidden} if start > variable.start)
        return sorted(start for start in starts if self.variable(variable.name, start) == variable)

    def writes(self, name: str, at: int) -> list[int]:
        """The offsets at which what the name means at `at` may be changed, other than by its initialiser."""
        variable = self.variable(name, at)
        if variable and variable.qualifiers & {"const", "constexpr"} and "*" not in variable.marks:
            return []
        own = [start for start in self._writes(name) if self.variable(name, start) == variable]
        own = [start for start in own if variable is None or start != variable.start]
        if own and (variable is None or variable.is_global):
            own += self._calls_that_write(own)
        return sorted(own)

    def version(self, name: str, at: int) -> tuple[object, ...]:
        """Equal at two places only if the name has the same value at both."""
        variable, writes = self.variable(name, at), self.writes(name, at)
        earlier = [start for start in writes if start < at]
        if any(self._escapes(self.index_at(start)) for start in earlier):
            return (name, "escaped", at)
        loop = self._loop_that_writes(writes, at)
        return name, variable and variable.start, max(earlier, default=None), loop and loop.start_byte

    def is_stable(self, text: str, first: int, second: int) -> bool:
        """Whether the text's names have the same values at both places."""
        expanded = self.source.expand(text, first)
        if expanded != self.source.expand(text, second):
            return False
        # A lambda runs later than it is written, and sees only the locals that it captures.
        if self._lambda_at(first) != self._lambda_at(second):
            variables = filter(None, (self.variable(name, first) for name in free_names(expanded)))
            if any(not each.is_global or self.writes(each.name, first) for each in variables):
                return False
        return all(self.version(name, first) == self.version(name, second) for name in free_names(expanded))

    def is_movable(self, text: str, first: int, second: int) -> bool:
        """Whether the text has the same value at both places."""
        expanded = self.source.expand(text, first)
        if has_loads(tokenize(expanded)) or self.has_effects(text, first):
            return False
        return self.is_stable(text, first, second) and all(self._is_captured(n, second) for n in free_names(expanded))

    def definition(self, variable: Variable, at: int) -> tuple[Span, int] | None:
        """The expression whose value the variable is sure to hold at `at`, and the offset of that write."""
        writes = self.writes(variable.name, at)
        earlier = [start for start in writes if start < at]
        if writes and (variable.is_global or "static" in variable.qualifiers):
            return None
        if any(self._escapes(self.index_at(start)) for start in earlier):
            return None
        start = earlier[-1] if earlier else variable.start
        if not self.dominates(start, at, writes):
            return None
        if earlier:
            assignment = self.node_at(start).parent
            right = self.assigned(assignment) if assignment else None
            return (right.byte_range, start) if right and assignment and assignment.start_byte == start else None
        span = self.initialiser(variable)
        return (span, start) if span else None

    def dominates(self, write: int, at: int, writes: Sequence[int]) -> bool:
        """Whether control gets to `at` only through the write, with none of the later `writes` looping back."""
        loop = self._loop_that_writes(writes, at)
        body = loop.child_by_field_name("body") if loop else None
        if body and not body.start_byte <= write < body.end_byte:
            return False
        statement = enclosing(self.node_at(write), "expression_statement", "declaration")
        block = statement.parent if statement else None
        if statement is None or block is None or self._is_conditional((write, at)):
            return False
        is_sequence = statement.type == "declaration" or block.type == "compound_statement"
        return is_sequence and (at < block.end_byte or block.type == "declaration_list")

    def assigned(self, node: Node) -> Node | None:
        """The right side, if the node is a plain assignment that is a statement of its own."""
        is_statement = node.parent is not None and node.parent.type == "expression_statement"
        is_plain = node.type == "assignment_expression" and node.children[1].type == "="
        return node.child_by_field_name("right") if is_statement and is_plain else None

    def initialiser(self, variable: Variable) -> Span | None:
        """Of a scalar: what follows the `=`, or stands alone in the brackets."""
        tokens = self.tokens_in((variable.start, variable.declarator.end_byte))[1:]
        if variable.is_parameter or text_at(tokens, 0) not in ("=", "(", "{"):
            return None
        tokens = tokens[1:] if tokens[0].text == "=" else tokens[1:-1]
        tokens = tokens[1:-1] if text_at(tokens, 0) == "{" else tokens
        return (tokens[0].start, tokens[-1].end) if len(split_arguments(tokens)) == 1 else None

    def _lambda_at(self, at: int) -> Node | None:
        node: Node | None = self.node_at(at)
        while node and is_dispatched(node):
            node = enclosing(node, "lambda_expression")
        return node and enclosing(node, "lambda_expression")

    def _is_captured(self, name: str, at: int) -> bool:
        """False for a local from outside the lambda that the lambda does not use yet."""
        variable, closure = self.variable(name, at), self._lambda_at(at)
        if variable is None or closure is None or variable.is_global or variable.start > closure.start_byte:
            return True
        return any(closure.start_byte <= use < closure.end_byte for use in self.uses(variable))

    def _is_conditional(self, span: Span) -> bool:
        """Whether the span starts inside an `#if` branch that ends before it does."""
        depth = 0
        for start, word in self._directives:
            if span[0] < start < span[1]:
                if depth == 0 and word.startswith(("el", "endif")):
                    return self._is_in_function(span[0])
                depth += word.startswith("if") - (word == "endif")
        return False

    def _is_in_function(self, at: int) -> bool:
        return enclosing(self.node_at(at), "function_definition") is not None

    @cached_property
    def _directives(self) -> list[tuple[int, str]]:
        return [(line[0].start, text_at(line, 1)) for line in self.lines if line[0].text == "#"]

    def _loop_that_writes(self, writes: Sequence[int], at: int) -> Node | None:
        loops = (each for each in ancestors(self.node_at(at)) if each.type in LOOPS) if writes else ()
        repeated = (loop for loop in loops if at >= _repeats_from(loop))
        return next((loop for loop in repeated if any(loop.start_byte <= w < loop.end_byte for w in writes)), None)

    def _calls_that_write(self, writes: Sequence[int]) -> list[int]:
        """Of the file's functions and methods that hold one of the writes, or call one that does."""
        names = {
            node.byte_range: declarator_name(node) for node in descendants(self.source.root, "function_definition")
        }
        functions = [
            (node_text(name), span)
            for span, name in names.items()
            if name and "__global__" not in words(self.text((span[0], name.start_byte)))
        ]
        writers: set[str] = set()
        found = list(writes)
        while new := {name for name, (start, end) in functions if any(start <= at < end for at in found)} - writers:
            writers |= new
            found += [self.tokens[index].start for name in new for index in self.mentions(name)]
        return found[len(writes) :]

    def _writes(self, name: str) -> list[int]:
        if name not in self._known_writes:
            direct = [self.tokens[index].start for index in self.mentions(name) if self._is_write(self.tokens, index)]
            hidden = [
                start
                for start, tokens in self._invocations
                for index, token in enumerate(tokens)
                if token.text == name and is_free_name(tokens, index) and self._is_write(tokens, index)
            ]
            self._known_writes[name] = sorted({*direct, *hidden})
        return self._known_writes[name]

    @cached_property
    def _known_writes(self) -> dict[str, list[int]]:
        return {}

    @cached_property
    def _invocations(self) -> list[tuple[int, list[Token]]]:
        """Where macros are used, with what they become."""
        found = []
        for index in (index for line in self._code_lines for index in line):
            token = self.tokens[index]
            if any(each.kind == "macro" for each in self.definitions(token.text)):
                text = self.text((token.start, self._invocation_end(index)))
                found.append((token.start, tokenize(self.source.expand(text, token.start))))
        return found

    @property
    def _code_lines(self) -> Iterator[range]:
        for line in self.lines:
            if line[0].text != "#":
                yield range(first := self.index_at(line[0].start), first + len(line))

    def _invocation_end(self, index: int) -> int:
        last = after_group(self.tokens, index + 1) - 1 if text_at(self.tokens, index + 1) == "(" else index
        return self.tokens[last].end

    def _added_names(self, start: int, expansion: Sequence[Token]) -> set[str]:
        """The names that a macro's own text brings in."""
        reached = self.words_reached([self.tokens[self.index_at(start)]])
        return {token.text for token in expansion} & reached

    def _escapes(self, index: int) -> bool:
        """Whether a pointer or a reference to it is kept."""
        third, second, first = (text_at(self.tokens, index - back) for back in (3, 2, 1))
        return (first == "&" and second in ("=", "{")) or (first == "=" and third == "&")

    def _is_write(self, tokens: Sequence[Token], index: int) -> bool:
        first, last = index, index
        while True:
            if text_at(tokens, last + 1) in (".", "->"):
                last += 2
            elif (text_at(tokens, first - 1), text_at(tokens, last + 1)) == ("(", ")") and _is_group(tokens, first - 1):
                first, last = first - 1, last + 1
            else:
                break
        before, after = text_at(tokens, first - 1), text_at(tokens, last + 1)
        if after == "[":
            return False
        if after == "(":
            is_method = any(each.text in (".", "->") for each in tokens[index:last])
            return is_method and tokens[last].text not in QUERIES
        if after in ASSIGNMENTS:
            return before != "*"
        if before == "&":
            return _starts_operand(tokens, first - 1) or text_at(tokens, first - 3) == "*"
        if before == "=":
            return after in STEPS or (after == ";" and text_at(tokens, first - 3) == "&")
        if before == ">>":
            return text_at(tokens, first - 2) == "cin" or ">>" in (after, text_at(tokens, first - 3))
        is_argument = before in ("(", ",") and after in (")", ",")
        return before in STEPS or after in STEPS or (is_argument and self._is_taken_by_reference(tokens, first))

    def _is_taken_by_reference(self, tokens: Sequence[Token], index: int) -> bool:
        depth, position = 0, 0
        while index > 0 and depth >= 0 and tokens[index].text != ";":
            index -= 1
            depth += (tokens[index].text == ")") - (tokens[index].text == "(")
            position += depth == 0 and tokens[index].text == ","
        callee = text_at(tokens, index - 1)
        for each in self.definitions(callee):
            parameters = next(descendants(each.node, "parameter_list"), None) if each.node else None
            written = split_arguments(each.home.tokens_in(parameters.byte_range)[1:-1]) if parameters else []
            marks = {token.text for piece in written[position : position + 1] for token in piece}
            if "&" in marks and "const" not in marks:
                return True
        return callee in ("swap", "tie", "ref")


@lru_cache(maxsize=8)
def code_of(source: SourceFile) -> Code:
    return Code(source)


def has_loads(tokens: Sequence[Token]) -> bool:
    return any(
        token.text == "[" or (token.text == "*" and _starts_operand(tokens, index))
        for index, token in enumerate(tokens)
        if text_at(tokens, index + 1) not in (")", ">", "*")
    )


def _scope_of(node: Node) -> Node | None:
    if node.type == "for_range_loop":
        return node
    if node.type in _PARAMETERS:
        owner = enclosing(node, "declaration", "field_declaration", *_FUNCTIONS)
        return owner if owner and owner.type in _FUNCTIONS else None
    return enclosing(node, *_SCOPES)


def _repeats_from(loop: Node) -> int:
    """The offset after what runs only once."""
    initialiser = loop.child_by_field_name("initializer")
    return initialiser.end_byte if initialiser else loop.start_byte + 1


def _starts_operand(tokens: Sequence[Token], index: int) -> bool:
    """Tells a prefix operator from a binary one."""
    return index == 0 or (tokens[index - 1].kind == "symbol" and tokens[index - 1].text not in (")", "]"))


def _is_group(tokens: Sequence[Token], opening: int) -> bool:
    return opening == 0 or tokens[opening - 1].kind != "name"
