"""Workload specs: what they hold, and reading them from TOML."""

import math
import re
import tomllib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from warpwise.domain.errors import InputError
from warpwise.domain.launch import FLOAT_TYPES, TYPE_BYTES, Buffer, Fill, FillKind, Role, Size, ValueType
from warpwise.source.defines import define_tokens
from warpwise.workload.formula import Formula, evaluate, names_in

PROJECT_FILE = "warpwise.toml"
MAX_SPEC_BYTES = 1 << 20

_KEYS = ("kernel", "sizes", "check", "requires", "tolerance", "args", "grid", "block", "shared_bytes")
_BUILD_KEYS = ("defines", "include_dirs")
_CORPUS_KEYS = ("summary", "steps", "wrong")
_SCALAR_KEYS = ("name", "type", "value")
_BUFFER_KEYS = ("name", "type", "count", "role", "fill", "low", "high", "total")


@dataclass(frozen=True)
class SpecArgument:
    """A scalar if it has a `value`, else a buffer."""

    name: str
    type: ValueType
    value: Formula | None = None
    count: Formula | None = None
    role: Role = "inout"
    fill: FillKind | None = None
    low: Formula = -1
    high: Formula = 1
    line: int | None = None

    @property
    def formulas(self) -> tuple[Formula, ...]:
        return tuple(formula for formula in (self.value, self.count, self.low, self.high) if formula is not None)

    def value_at(self, size: Size) -> int | float:
        value = evaluate(self.value or 0, size)
        return value if self.type in FLOAT_TYPES else int(value)

    def buffer_at(self, size: Size) -> Buffer:
        count = None if self.count is None else int(evaluate(self.count, size))
        if count is not None and count < 0:
            raise InputError(f"the count of `{self.name}` is {count}")
        fill = self.fill and Fill(self.fill, evaluate(self.low, size), evaluate(self.high, size))
        if fill and fill.kind in ("uniform", "sorted", "randint", "offsets") and not self._is_range(fill):
            raise InputError(f"`{self.name}` cannot be filled from {fill.low} to {fill.high}")
        return Buffer(self.name, self.type, count, self.role, fill)

    def _is_range(self, fill: Fill) -> bool:
        if self.type in FLOAT_TYPES and fill.kind in ("uniform", "sorted"):
            return fill.low <= fill.high and math.isfinite(fill.high - fill.low)
        lowest, highest = (0, 2**64) if fill.low >= 0 and fill.kind != "offsets" else (-(2**63), 2**63 - 1)
        return lowest <= fill.low <= fill.high <= highest and fill.low < 2**63


@dataclass(frozen=True)
class Spec:
    path: str | None = None
    kernel: str | None = None
    sizes: tuple[Size, ...] = ()
    check: Size | None = None
    requires: Formula | None = None
    tolerance: float | None = None
    args: tuple[SpecArgument, ...] = ()
    grid: tuple[Formula, ...] = ()
    block: tuple[Formula, ...] = ()
    shared_bytes: Formula | None = None
    sizes_line: int | None = None

    @cached_property
    def formula_names(self) -> tuple[str, ...]:
        """Those that `args` and `requires` use."""
        formulas = [self.requires or 0, *(formula for argument in self.args for formula in argument.formulas)]
        return tuple(dict.fromkeys(name for formula in formulas for name in names_in(formula)))

    @cached_property
    def size_names(self) -> tuple[str, ...]:
        tables = (*self.sizes, self.check or {})
        return tuple(dict.fromkeys((*(name for table in tables for name in table), *self.formula_names)))

    def argument(self, name: str) -> SpecArgument | None:
        return next((argument for argument in self.args if argument.name == name), None)

    def is_for(self, kernel_name: str) -> bool:
        """Namespaces count only where both names have them."""
        if self.kernel is None:
            return True
        shorter, longer = sorted((self.kernel, kernel_name), key=len)
        return f"::{longer}".endswith(f"::{shorter}")


def load_spec(path: str | Path) -> Spec:
    specs = _load_all(Path(path))
    if len(specs) != 1:
        raise InputError(f"one spec is needed here, and the file has {len(specs)} [[kernels]] tables", str(path))
    return specs[0]


def project_spec(source_path: str | Path, kernel_name: str) -> Spec | None:
    """From the nearest `warpwise.toml` upwards. A spec that names the kernel comes before one that names none."""
    for folder in Path(source_path).resolve().parents:
        if (folder / PROJECT_FILE).is_file():
            specs = [spec for spec in _load_all(folder / PROJECT_FILE) if spec.is_for(kernel_name)]
            return min(specs, key=lambda spec: spec.kernel is None, default=None)
    return None


def spec_problems(path: str, text: str) -> tuple[InputError, ...]:
    """The mistakes in the text of a `warpwise.toml`: the first of each table."""
    return tuple(each for each in _read_all(path, text.removeprefix("\ufeff")) if isinstance(each, InputError))


def _load_all(path: Path) -> list[Spec]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SPEC_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the spec: {error.strerror}", str(path)) from None
    specs = []
    for each in _read_all(str(path), data.decode("utf-8-sig", errors="replace")):
        if isinstance(each, InputError):
            raise each
        specs.append(each)
    return specs


def _read_all(path: str, text: str) -> Iterator[Spec | InputError]:
    reader = _Reader(path, text.split("\n"))
    try:
        table = reader.without_build_keys(_parse(path, text))
        if "kernels" not in table:
            yield reader.spec(table, (*_KEYS, *_BUILD_KEYS, "kernels"))
            return
        reader.only(table, ["kernels", *_BUILD_KEYS])
        entries = reader.tables(table, "kernels")
    except InputError as error:
        yield error
        return
    lines: dict[str | None, int] = {}
    for index, entry in enumerate(entries):
        reader = reader.at(r"\[\[\s*kernels\s*\]", min(index, 1))
        try:
            spec = reader.spec(entry, _KEYS)
        except InputError as error:
            yield error
            continue
        if spec.kernel and spec.kernel in lines:
            yield reader.error("kernel", f"{spec.kernel} already has a table, on line {lines[spec.kernel]}")
        else:
            lines[spec.kernel] = reader.start + 1
            yield spec


def _parse(path: str, text: str) -> dict[str, Any]:
    if len(text.encode(errors="replace")) > MAX_SPEC_BYTES:
        raise InputError("a spec may be at most 1 MiB", path, 1)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = int(place[1]) if place else text.rstrip().count("\n") + 1
        raise InputError(f"the spec is not valid TOML: {error}", path, line) from None


@dataclass(frozen=True)
class _Reader:
    """Checks one table. tomllib keeps no positions, so a key's line is looked up from where the table starts."""

    path: str
    lines: list[str]
    start: int = 0

    def at(self, pattern: str, occurrence: int = 0) -> "_Reader":
        for index in range(self.start, len(self.lines)):
            if re.search(pattern, self.lines[index].partition("#")[0]):
                if occurrence == 0:
                    return _Reader(self.path, self.lines, index)
                occurrence -= 1
        return self

    def at_key(self, key: str) -> "_Reader":
        return self.at(rf"(?<!\w){re.escape(key)}[\"']?\s*[=\].]")

    def error(self, key: str, message: str) -> InputError:
        return InputError(message, self.path, self.at_key(key).start + 1)

    def without_build_keys(self, table: dict[str, Any]) -> dict[str, Any]:
        """They are for the compiler, and belong to no one kernel."""
        for key in _BUILD_KEYS:
            entries = table.get(key, [])
            if not isinstance(entries, list) or not all(
                isinstance(each, str) and each.isprintable() for each in entries
            ):
                raise self.error(key, f"`{key}` must be a list of strings")
        for define in table.get("defines", []):
            try:
                define_tokens(define)
            except InputError:
                raise self.error("defines", f"in `defines`, {define!r} is not of the form NAME or NAME=VALUE") from None
        return {key: value for key, value in table.items() if key not in _BUILD_KEYS}

    def spec(self, table: dict[str, Any], keys: Collection[str]) -> Spec:
        self.only({key: table[key] for key in table if key not in _CORPUS_KEYS}, keys)
        sizes = tuple(self.size("sizes", size) for size in self.tables(table, "sizes"))
        check = self.size("check", table["check"]) if "check" in table else None
        known = set.intersection(*(set(size) for size in (*sizes, check or sizes[0]))) if sizes else None
        kernel, tolerance = table.get("kernel"), table.get("tolerance")
        if not isinstance(kernel, str | None):
            raise self.error("kernel", "`kernel` must be a string")
        if tolerance is not None and not (_is_number(tolerance) and tolerance >= 0):
            raise self.error("tolerance", "`tolerance` must be a number, 0 or more")
        return Spec(
            path=self.path,
            kernel=kernel,
            sizes=sizes,
            check=check,
            requires=self.formula("requires", table.get("requires"), known),
            tolerance=None if tolerance is None else float(tolerance),
            args=self.arguments(table, known),
            grid=self.shape(table, "grid"),
            block=self.shape(table, "block"),
            shared_bytes=self.formula("shared_bytes", table.get("shared_bytes"), None),
            sizes_line=self.at_key("sizes" if sizes else "check").start + 1,
        )

    def only(self, table: dict[str, Any], keys: Collection[str]) -> None:
        for key in table:
            if key not in keys:
                raise self.error(key, f"unknown key `{key}`; the keys here are {', '.join(keys)}")

    def tables(self, table: dict[str, Any], key: str) -> list[dict[str, Any]]:
        entries = table.get(key, [])
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise self.error(key, f"`{key}` must be a list of tables")
        return entries

    def size(self, key: str, table: object) -> Size:
        if not isinstance(table, dict):
            raise self.error(key, f"`{key}` must be a table such as {{ n = 1000 }}")
        for name, value in table.items():
            if not _is_number(value):
                raise self.at_key(key).error(name, f"size `{name}` must be a number that fits 64 bits, not {value!r}")
        return table

    def formula(self, key: str, value: Any, known: set[str] | None) -> Formula | None:
        if value is not None and not isinstance(value, str) and not _is_number(value):
            raise self.error(key, f"`{key}` must be a number or an expression in quotes")
        formula: Formula | None = value
        try:
            names = () if formula is None else names_in(formula)
        except InputError as error:
            raise self.error(key, error.message) from None
        for name in names:
            if known is not None and name not in known:
                raise self.error(key, f"`{key}` uses {name}, which is not in every table of `sizes` and `check`")
        return formula

    def shape(self, table: dict[str, Any], key: str) -> tuple[Formula, ...]:
        if key not in table:
            return ()
        entries = table[key] if isinstance(table[key], list) else [table[key]]
        if not 1 <= len(entries) <= 3:
            raise self.error(key, f"`{key}` must have one to three dimensions")
        for entry in entries:
            self.formula(key, entry, None)
        return tuple(entries)

    def arguments(self, table: dict[str, Any], known: set[str] | None) -> tuple[SpecArgument, ...]:
        arguments: dict[str, SpecArgument] = {}
        for entry in self.tables(table, "args"):
            name = entry.get("name")
            if not isinstance(name, str) or name in arguments:
                raise self.error("args", "each of `args` needs a `name` of its own")
            reader = self.at(rf"name\s*=\s*[\"']{re.escape(name)}[\"']")
            arguments[name] = reader.argument(entry, known)
        return tuple(arguments.values())

    def argument(self, table: dict[str, Any], known: set[str] | None) -> SpecArgument:
        self.only(table, _SCALAR_KEYS if "value" in table else _BUFFER_KEYS)
        if "type" not in table:
            raise self.error("name", f"argument {table['name']} needs a `type`")
        for key, choices in (("type", tuple(TYPE_BYTES)), ("role", get_args(Role)), ("fill", get_args(FillKind))):
            if key in table and table[key] not in choices:
                raise self.error(key, f"`{key}` must be one of {', '.join(choices)}, not {table[key]!r}")
        fields = dict(table)
        if isinstance(fields.get("value"), bool):
            fields["value"] = int(fields["value"])
        for key in ("value", "count", "low", "high", "total"):
            self.formula(key, fields.get(key), known)
        fill = table.get("fill")
        needed = {"offsets": "total", "randint": "high", "constant": "low"}.get(fill or "")
        if needed and needed not in table:
            raise self.error("fill", f"fill `{fill}` needs `{needed}`")
        if "total" in fields:
            fields["high"] = fields.pop("total")
        if fill not in ("uniform", "sorted") or table["type"] not in FLOAT_TYPES:
            fields.setdefault("low", 0)
        return SpecArgument(**fields, line=self.start + 1)


def _is_number(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int) and not isinstance(value, bool) and value.bit_length() <= 64
