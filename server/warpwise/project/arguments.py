"""The few compiler arguments that warpwise takes from a project. All others are dropped, and none is ever run."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from warpwise.domain.errors import InputError
from warpwise.project.scanning import content
from warpwise.source.defines import define_tokens
from warpwise.source.text import decode, stamp_of

MAX_RESPONSE_FILES = 16

Kind = Literal["-D", "-U", "-I", "-include", "option"]


class Flag(NamedTuple):
    kind: Kind
    value: str
    origin: str
    """The file that gave it, or words for where else it came from."""

    def __str__(self) -> str:
        return self.value if self.kind == "option" else self.kind + " " * (self.kind == "-include") + self.value


_WITH_VALUE: dict[str, Kind] = {
    "--define-macro": "-D", "--undefine-macro": "-U", "--include-path": "-I", "--include-directory": "-I",
    "--system-include": "-I", "--pre-include": "-include", "-include": "-include", "-isystem": "-I", "-iquote": "-I",
    "-D": "-D", "-U": "-U", "-I": "-I",
}  # fmt: skip
_OPTIONS = {
    "ftz": r"true|false", "prec-div": r"true|false", "prec-sqrt": r"true|false", "fmad": r"true|false",
    "maxrregcount": r"[1-9][0-9]{1,2}", "std": r"(?:c|gnu)\+\+2[0a3b]",
}  # fmt: skip
_FOR_OTHER_TOOLS = frozenset({
    "-Xcompiler", "--compiler-options", "-Xptxas", "--ptxas-options", "-Xlinker", "--linker-options", "-Xcudafe",
    "-Xclang", "-include-pch", "-ccbin", "-o", "-MF", "-MT",
})  # fmt: skip
_RESPONSE = ("--options-file", "-optf")
_POSIX_WORD = re.compile(r"""(?:[^\s"'\\]|\\.|"(?:\\.|[^"\\])*+"?|'[^']*+'?)++""", re.DOTALL)
_POSIX_PART = re.compile(r"""\\(.)|"((?:\\.|[^"\\])*+)"?|'([^']*+)'?""", re.DOTALL)
_WINDOWS_WORD = re.compile(r'(?:\\"|[^\s"]|"(?:\\"|[^"])*+"?)++')


def split_command(command: str, *, is_windows: bool) -> list[str]:
    """As the shell would, but that nothing is expanded and an open quote runs to the end."""
    if is_windows:
        return [re.sub(r'\\(")|"', r"\1", word) for word in _WINDOWS_WORD.findall(command)]

    def unquoted(part: re.Match[str]) -> str:
        return part[1] or part[3] or re.sub(r'\\(["\\$`])', r"\1", part[2] or "")

    return [_POSIX_PART.sub(unquoted, word) for word in _POSIX_WORD.findall(command)]


def read_arguments(
    arguments: Sequence[str], origin: str, locate: Callable[[str], str], *, is_windows: bool = False
) -> list[Flag]:
    """`locate` makes an absolute path on this machine of one as the arguments have it."""
    flags = []
    pending = list(reversed(arguments))
    files_left = MAX_RESPONSE_FILES
    while pending:
        word = pending.pop()
        name = word.partition("=")[0]
        if word in _FOR_OTHER_TOOLS:
            del pending[-1:]
        elif word.startswith("@") or name in _RESPONSE:
            for path in [word[1:]] if word.startswith("@") else _value(word, name, pending).split(","):
                files_left -= 1
                if files_left < 0:
                    raise InputError(f"a command reads more than {MAX_RESPONSE_FILES} response files", origin)
                text = decode(content(locate(path))).removeprefix("\ufeff") if path.isprintable() else ""
                pending += reversed(split_command(text, is_windows=is_windows))
        else:
            word = "-" + word[1:] if is_windows and word.startswith(("/D", "/I", "/U")) else word
            flags += [Flag(kind, value, origin) for kind, value in _allowed(word, pending, locate)]
    return flags


def _value(word: str, name: str, pending: list[str]) -> str:
    return word[len(name) :].removeprefix("=") if word != name else pending.pop() if pending else ""


def _allowed(word: str, pending: list[str], locate: Callable[[str], str]) -> Iterator[tuple[Kind, str]]:
    written = word.partition("=")[0]
    option = written.lstrip("-") if word.startswith("-") else ""
    if option == "use_fast_math":
        yield "option", "--use_fast_math"
    elif option in _OPTIONS:
        if re.fullmatch(_OPTIONS[option], value := _value(word, written, pending)):
            # NVRTC knows nothing later.
            yield "option", "--std=c++20" if option == "std" else f"--{option}={value}"
    elif name := next((each for each in _WITH_VALUE if word.startswith(each)), None):
        kind, value = _WITH_VALUE[name], _value(word, name, pending)
        for part in _listed(value) if value.isprintable() else ():
            if kind in ("-D", "-U"):
                yield from [(kind, part)] * is_define(part)
            elif part:
                is_searched_for = kind == "-include" and stamp_of(locate(part))[1] < 0
                yield kind, part if is_searched_for else locate(part)


def _listed(value: str) -> list[str]:
    """nvcc takes `-DA,B=1` and `-Ia,b` as lists."""
    is_list = not any(mark in value for mark in "(\"'\\{<") and "=" not in value.rpartition(",")[0]
    return value.split(",") if is_list else [value.replace("\\,", ",")]


def is_define(text: str) -> bool:
    try:
        define_tokens(text)
    except InputError:
        return False
    return True
