"""Host functions that launch whichever kernel they are given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from warpwise.source.heads import outer_tokens, read_head
from warpwise.source.launch_tokens import OPENING, function_named, joined_list, made, placed, split_list
from warpwise.source.tokens import Token, after_angles, after_group, text_at

MAX_WRAPPER_TOKENS = 2000
_ACCESS = (".", "->", "::")
_CHANGES = frozenset({"=", "+=", "-=", "*=", "/=", "%=", "<<=", ">>=", "|=", "&=", "++", "--"})


@dataclass(frozen=True)
class _Parameter:
    name: str
    default: list[Token]
    is_pack: bool


@dataclass(frozen=True)
class Wrapper:
    name: str
    template: list[_Parameter]
    parameters: list[_Parameter]
    body: Sequence[Token]
    launched: frozenset[str]
    """The parameters that are kernels."""

    def takes(self, count: int) -> bool:
        required = sum(not (each.default or each.is_pack) for each in self.parameters)
        return count >= required and (count <= len(self.parameters) or any(each.is_pack for each in self.parameters))


def read_wrapper(tokens: Sequence[Token]) -> Wrapper | None:
    """None unless the tokens define a function that launches one of its parameters, and assigns to none."""
    head = read_head(tokens) if 0 < len(tokens) <= MAX_WRAPPER_TOKENS else None
    opening = next((at for at in outer_tokens(tokens) if tokens[at].text == "{"), None)
    if head is None or head.kind != "function" or opening is None:
        return None
    is_template = tokens[0].text == "template" and text_at(tokens, 1) == "<"
    template = _parameters(tokens[2 : after_angles(tokens, 1) - 1]) if is_template else []
    parameters, body = _parameters(head.parameters), tokens[opening:]
    names = {each.name for each in (*template, *parameters)}
    callees = {body[at - 1 - (body[at - 1].text == ")")].text for at, each in enumerate(body) if each.text == OPENING}
    changed = {each.text for at, each in enumerate(body) if _is_own(body, at) and text_at(body, at + 1) in _CHANGES}
    if names.isdisjoint(callees) or not names.isdisjoint(changed):
        return None
    return Wrapper(head.names[0].text, template, parameters, body, frozenset(names & callees))


def inlined(tokens: Sequence[Token], wrappers: Mapping[str, Sequence[Wrapper]]) -> list[Token]:
    """Each call of a wrapper becomes a lambda that holds the wrapper's body and is called at once."""
    result: list[Token] = []
    index = 0
    while index < len(tokens):
        call = _call_at(tokens, index, wrappers[tokens[index].text]) if tokens[index].text in wrappers else None
        while call and len(result) > 1 and result[-1].text == "::":
            del result[-1 - (result[-2].kind == "name") :]
        replacement, index = call or ([tokens[index]], index + 1)
        result += replacement
    return result


def _call_at(tokens: Sequence[Token], index: int, overloads: Sequence[Wrapper]) -> tuple[list[Token], int] | None:
    place = tokens[index]
    opening = after_angles(tokens, index + 1) if text_at(tokens, index + 1) == "<" else index + 1
    is_declared = index > 0 and tokens[index - 1].kind == "name" and tokens[index - 1].text not in ("return", "else")
    if text_at(tokens, opening) != "(" or is_declared or text_at(tokens, index - 1) in (".", "->"):
        return None
    end = after_group(tokens, opening)
    arguments = split_list(tokens[opening + 1 : end - 1])
    fitting = [each for each in overloads if each.takes(len(arguments))]
    if len(fitting) != 1:
        return None
    wrapper = fitting[0]
    listed = (
        [*tokens[index + 2 : opening - 1], *made(text_at(tokens, opening - 1)[1:], place)]
        if opening > index + 1
        else []
    )
    values = _bound(wrapper, wrapper.template, split_list(listed), place, encloses=False)
    values |= _bound(wrapper, wrapper.parameters, arguments, place, encloses=True)
    return [*made("[&]", place), *_substituted(wrapper.body, values, place), *made("()", place)], end


def _bound(
    wrapper: Wrapper, parameters: Sequence[_Parameter], given: Sequence[list[Token]], place: Token, *, encloses: bool
) -> dict[str, list[Token]]:
    values = {}
    for index, parameter in enumerate(parameters):
        value = given[index] if index < len(given) else placed(parameter.default, place)
        if parameter.is_pack:
            if encloses:
                values[parameter.name] = joined_list(given[index:], place)
        elif parameter.name in wrapper.launched:
            values[parameter.name] = function_named(value)
        elif value:
            is_bare = len(value) == 1 or not encloses or value[0].text == "{"
            values[parameter.name] = value if is_bare else [*made("(", place), *value, *made(")", place)]
    return values


def _substituted(body: Sequence[Token], values: Mapping[str, list[Token]], place: Token) -> list[Token]:
    body = placed(_without_forwarding(body), place)
    given = {token.text for value in values.values() for token in value}
    # The wrapper's locals must not capture names in the arguments.
    captors = {each.text for at, each in enumerate(body) if each.text in given and _is_declared(body, at)}
    result: list[Token] = []
    for index, token in enumerate(body):
        if token.text in values and _is_own(body, index):
            if not values[token.text] and result[-1].text == ",":
                result.pop()
            result += values[token.text]
        elif token.text in captors and _is_own(body, index):
            result.append(token._replace(text=f"{token.text}_"))
        elif token.text != "..." or body[index - 1].text not in values:
            result.append(token)
    return result


def _without_forwarding(body: Sequence[Token]) -> list[Token]:
    """With `x` for `std::forward<T>(x)`."""
    result: list[Token] = []
    index = 0
    while index < len(body):
        opening = after_angles(body, index + 3) if _is_forward(body, index) else None
        if opening and text_at(body, opening) == "(":
            index = after_group(body, opening)
            result += body[opening + 1 : index - 1]
        else:
            result.append(body[index])
            index += 1
    return result


def _is_forward(tokens: Sequence[Token], index: int) -> bool:
    return [token.text for token in tokens[index : index + 4]] == ["std", "::", "forward", "<"]


def _is_own(tokens: Sequence[Token], index: int) -> bool:
    return tokens[index].kind == "name" and text_at(tokens, index - 1) not in _ACCESS


def _is_declared(tokens: Sequence[Token], index: int) -> bool:
    follows_type = tokens[index - 1].kind == "name" and tokens[index - 1].text not in ("return", "else")
    return tokens[index].kind == "name" and follows_type and text_at(tokens, index + 1) in ("=", "(", "{", ";", ",")


def _parameters(tokens: Sequence[Token]) -> list[_Parameter]:
    parameters = []
    for part in split_list(tokens):
        words = [token.text for token in part]
        end = words.index("=") if "=" in words else len(part)
        pointers = [at + 2 for at in range(end - 2) if words[at : at + 2] in (["(", "*"], ["(", "&"])]
        names = [words[at] for at in pointers[:1]] or [token.text for token in part[:end] if token.kind == "name"]
        parameters.append(_Parameter(names[-1] if names else "", part[end + 1 :], "..." in words[:end]))
    return parameters
