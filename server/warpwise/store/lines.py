"""The store as JSON lines, to carry it between machines."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from warpwise.domain.errors import InputError
from warpwise.domain.kernel import CompiledKernel
from warpwise.store.database import Store
from warpwise.store.format import VERSION, decode, decode_record, encode, encode_record
from warpwise.store.record import Record, code_key, digest


def export_lines(store: Store, path: Path) -> int:
    """Gives how many records it wrote. A failure leaves what `path` held."""
    target = path.resolve()
    partial = target.parent / f"{target.name}.{os.getpid()}.partial"
    try:
        if target == store.path.resolve() or (target.exists() and not target.is_file()):
            raise InputError("the export needs a plain file other than the store itself", str(path))
        try:
            with partial.open("w", encoding="utf-8") as file:
                count = sum(bool(file.write(f"{json.dumps(line)}\n")) for line in _lines(store))
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write the export: {error.strerror}", str(path)) from None
    return count


def import_lines(store: Store, path: Path) -> int:
    """All of the file or none of it. Gives how many of its records were new."""
    records = read_lines(path)
    return store.add_all(records) if records else 0


def read_lines(path: Path) -> list[Record]:
    codes: dict[str, CompiledKernel] = {}
    records = []
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for number, line in enumerate(file, 1):
                try:
                    records += [_record(json.loads(line), codes)] if line.strip() else []
                except json.JSONDecodeError as error:
                    raise InputError(f"not JSON: {error.msg}", str(path), number) from None
                except (ValueError, RecursionError) as error:
                    raise InputError(f"not a measurement: {error}", str(path), number) from None
    except OSError as error:
        raise InputError(f"cannot read the measurements: {error.strerror}", str(path)) from None
    return records


def _lines(store: Store) -> Iterator[dict[str, object]]:
    written = set()
    for record in store.records():
        code = digest(code_key(record.kernel), record.compiler)
        line = {"format": VERSION, "code": code, "record": encode_record(record)}
        yield line if code in written else line | {"kernel": encode(record.kernel)}
        written.add(code)


def _record(line: object, codes: dict[str, CompiledKernel]) -> Record:
    if not isinstance(line, dict) or "format" not in line:
        raise ValueError("it has no `format`")
    if line["format"] != VERSION:
        raise ValueError(f"it has format {line['format']!r:.20}, and this warpwise reads {VERSION}; upgrade warpwise")
    code = decode(str, line.get("code"), "code")
    if "kernel" in line:
        codes[code] = decode(CompiledKernel, line["kernel"], "kernel")
    if code not in codes:
        raise ValueError("no line up to here holds its `kernel`")
    return decode_record(line.get("record"), codes[code])
