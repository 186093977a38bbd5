"""Compiles one kernel."""

from dataclasses import replace
from functools import lru_cache

from warpwise.compiler import toolchain
from warpwise.compiler.log import GENERATED_FILE, first_error, needs_relaxed_constexpr, read_resources
from warpwise.compiler.precompiled import precompiled_header_options
from warpwise.compiler.renumbering import Places, renumbered, without_line_numbers
from warpwise.compiler.types import as_parameter, read_variables, table_definition, take_table
from warpwise.domain.errors import InputError
from warpwise.domain.kernel import CompiledKernel, DeviceCode
from warpwise.source.defines import define_tokens
from warpwise.source.layout import line_directive
from warpwise.source.libraries import LIBRARY_SWITCHES
from warpwise.source.tokens import spell, tokenize

# A hit in the driver's cache would skip ptxas, whose log gives the registers.
_OPTIONS = ("-lineinfo", "-default-device", "--device-int128", "--ptxas-options=-v", "--no-cache")
_SMALL_HEADERS = frozenset({"cfloat", "cassert", "math_constants.h", "cuda.h"})


def compiler_version() -> str:
    """Raises UnavailableError if the compiler or its headers are missing."""
    toolchain.include_dirs()
    return f"NVRTC {toolchain.version()}"


@lru_cache(maxsize=256)
def compile_kernel(code: DeviceCode, kernel: str, architecture: str) -> CompiledKernel:
    """`kernel` names the function from file scope, with any template arguments. `architecture` is like `sm_90`."""
    text, places = without_line_numbers(code)
    first = _first_compile(replace(code, text=text, missing_headers=()), kernel, architecture)
    if not first:
        first.append((_compile(code, kernel, architecture), places))
    compiled, old_places = first[0]
    return compiled if places == old_places else replace(compiled, ptx=renumbered(compiled.ptx, old_places, places))


@lru_cache(maxsize=256)
def _first_compile(*_key: object) -> list[tuple[CompiledKernel, Places]]:
    """Holds what a code compiled to, so that an edit above it, which only moves its lines, costs no second compile."""
    return []


def _compile(code: DeviceCode, kernel: str, architecture: str) -> CompiledKernel:
    arguments = f"<{', '.join(code.specialisation)}>" if code.specialisation and "<" not in kernel else ""
    kernel = spell(tokenize(kernel + arguments))
    folders = [*toolchain.include_dirs(), *([toolchain.curand_dir()] if "curand_kernel.h" in code.headers else ())]
    includes = [f"--include-path={path}" for path in folders]
    standard = [] if any(option.startswith("--std=") for option in code.options) else ["--std=c++17"]
    options = [*_OPTIONS, *standard, *code.options, _architecture_option(architecture), *includes]
    if not _SMALL_HEADERS.issuperset(code.headers):
        options += precompiled_header_options()
    names = [kernel, *(f"&::{name}" for name in code.variables)]
    output = toolchain.run(_preamble(code) + _body(code, kernel), GENERATED_FILE, options, names)
    if not output.succeeded:
        raise first_error(output.log, code, kernel)
    symbol, *variable_symbols = output.symbols
    ptx, rows = take_table(output.ptx)
    parameter_count = len(rows) - len(code.variables)
    resources = read_resources(output.log, symbol)
    return CompiledKernel(
        path=code.path,
        symbol=symbol,
        ptx=ptx,
        cubin=output.cubin,
        parameters=tuple(as_parameter(row) for row in rows[:parameter_count]),
        registers=resources.registers,
        static_shared_bytes=resources.static_shared_bytes,
        local_bytes=resources.local_bytes,
        spill_bytes=resources.spill_bytes,
        variables=read_variables(ptx, code.variables, variable_symbols, rows[parameter_count:]),
        needs_relaxed_constexpr=needs_relaxed_constexpr(output.log),
    )


def _architecture_option(architecture: str) -> str:
    supported = toolchain.supported_architectures()
    if architecture.removesuffix("a") not in supported:
        raise InputError(f"{compiler_version()} cannot compile for {architecture}, only for {', '.join(supported)}")
    return f"--gpu-architecture={architecture}"


def _preamble(code: DeviceCode) -> str:
    switches = [_definition(define) for define in code.defines if define.startswith(LIBRARY_SWITCHES)]
    headers = (*code.headers, "warpwise_prelude.h", "warpwise_types.h")
    return "".join((*switches, *(f"#include <{header}>\n" for header in headers), "#pragma nv_hdrstop\n"))


def _body(code: DeviceCode, kernel: str) -> str:
    """The user's `-D` values are written as text: they never become options, nor clash with names in headers."""
    definitions = [_definition(define) for define in code.defines if not define.startswith(LIBRARY_SWITCHES)]
    table = line_directive(1, GENERATED_FILE) + table_definition(kernel, code.variables)
    return "".join((*definitions, line_directive(1, code.path), code.text, "\n", table))


def _definition(define: str) -> str:
    return f"#define {spell(define_tokens(define))}\n"
