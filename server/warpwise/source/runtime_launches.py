"""Turns `cudaLaunchKernel` and its like into `kernel<<<...>>>(...)`."""

from collections.abc import Sequence

from warpwise.source.launch_tokens import function_named, joined_list, made, split_list, without_casts
from warpwise.source.tokens import Token, after_group, text_at

_WITH_CONFIGURATION = "cudaLaunchKernelEx"
RUNTIME_LAUNCHES = frozenset({"cudaLaunchKernel", "cudaLaunchCooperativeKernel", _WITH_CONFIGURATION})
_MEMBERS = ("gridDim", "blockDim", "dynamicSmemBytes", "stream")

_Parts = list[list[Token]]


def without_runtime_launches(tokens: Sequence[Token]) -> list[Token]:
    """A call stays as it is if the code before it does not show its arguments."""
    result: list[Token] = []
    index = 0
    while index < len(tokens):
        token = tokens[index]
        if token.text in RUNTIME_LAUNCHES and text_at(tokens, index + 1) == "(":
            end = after_group(tokens, index + 1)
            read = _configured if token.text == _WITH_CONFIGURATION else _listed
            if launch := read(split_list(tokens[index + 2 : end - 1]), result):
                result += _written(*launch, token)
                index = end
                continue
        result.append(token)
        index += 1
    return result


def _written(kernel: list[Token], shape: _Parts, arguments: _Parts, place: Token) -> list[Token]:
    opening, middle, closing = (made(text, place) for text in ("<<<", ">>>(", ")"))
    return [
        *function_named(kernel), *opening, *joined_list(shape, place), *middle, *joined_list(arguments, place), *closing
    ]  # fmt: skip


def _listed(parts: _Parts, before: Sequence[Token]) -> tuple[list[Token], _Parts, _Parts] | None:
    """`(kernel, grid, block, addresses, shared bytes, stream)`"""
    addresses = _addresses(without_casts(parts[3]), before) if len(parts) >= 4 else None
    if addresses is None:
        return None
    return parts[0], [*parts[1:3], *parts[4:]], [_pointee(address) for address in addresses if address]


def _configured(parts: _Parts, before: Sequence[Token]) -> tuple[list[Token], _Parts, _Parts] | None:
    """`(&configuration, kernel, arguments...)`"""
    if len(parts) < 2 or text_at(parts[0], 0) != "&":
        return None
    name = [token.text for token in parts[0][1:]]
    shape = [_assigned([*name, ".", member], before) for member in _MEMBERS]
    return (parts[1], [part or made("0", parts[0][0]) for part in shape], parts[2:]) if all(shape[:2]) else None


def _addresses(array: Sequence[Token], before: Sequence[Token]) -> _Parts | None:
    name = text_at(array, 0)
    if name in ("0", "NULL", "nullptr"):
        return []
    if len(array) != 1:
        return None
    assigned: _Parts = []
    while value := _assigned([name, "[", str(len(assigned)), "]"], before):
        assigned.append(value)
    for index in reversed(range(len(before))):
        if before[index].text == name and text_at(before, index + 1) == "[":
            opening = after_group(before, index + 1)
            opening += text_at(before, opening) == "="
            if text_at(before, opening) == "{":
                listed = split_list(before[opening + 1 : after_group(before, opening) - 1])
                return [*assigned, *listed[len(assigned) :]]
    return assigned or None


def _assigned(target: Sequence[str], before: Sequence[Token]) -> list[Token]:
    """The value of the last statement `target = value;`."""
    words = [*target, "="]
    for index in reversed(range(len(before))):
        is_statement = text_at(before, index - 1) in (";", "{", "}")
        if is_statement and all(text_at(before, index + at) == word for at, word in enumerate(words)):
            start = index + len(words)
            end = next((at for at in range(start, len(before)) if before[at].text == ";"), start)
            return list(before[start:end])
    return []


def _pointee(address: list[Token]) -> list[Token]:
    bare = without_casts(address)
    return bare[1:] if text_at(bare, 0) == "&" else [*made("*(", address[0]), *bare, *made(")", address[0])]
