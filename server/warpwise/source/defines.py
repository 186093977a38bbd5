"""The macros that are in force before the first line of a file."""

from string import ascii_letters

from warpwise.domain.errors import InputError
from warpwise.domain.kernel import BuildFlags
from warpwise.source.macros import Macro, parse_macro
from warpwise.source.text import encode
from warpwise.source.tokens import Token, tokenize_lines

# As nvcc 13.0 has them on Linux while it compiles device code.
_PREDEFINED = (
    "__cplusplus=201703L", "__CUDACC__", "__NVCC__", "__CUDACC_VER_MAJOR__=13", "__CUDACC_VER_MINOR__=0",
    "CUDART_VERSION=13000", "CUDA_VERSION=13000", "__CUDA_RUNTIME_H__", "__linux__", "__unix__", "__LP64__",
    "__x86_64__", "__GNUC__=12",
)  # fmt: skip


def predefined(architecture: str) -> tuple[str, ...]:
    return (*_PREDEFINED, f"__CUDA_ARCH__={architecture.strip(ascii_letters + '_')}0")


def define_tokens(define: str) -> list[Token]:
    """What follows `#define` for a `-D` value."""
    name, equals, value = define.partition("=")
    text = f"{name} {value if equals else 1}"
    is_one_line = text.replace("\t", " ").isprintable() and not text.rstrip().endswith("\\")
    if not is_one_line or not name.partition("(")[0].isidentifier():
        raise InputError(f"-D{define!r} is not of the form NAME or NAME=VALUE, on one line")
    return tokenize_lines(encode(text), "")[0][0]


def initial_macros(flags: BuildFlags) -> dict[str, Macro]:
    macros = (parse_macro(define_tokens(define)) for define in (*predefined(flags.architecture), *flags.defines))
    return {macro.name.text: macro for macro in macros}
