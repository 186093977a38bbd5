"""Every measurement made on this machine, or imported to it."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection as Transaction
from typing import Self

from warpwise.domain.home import warpwise_home
from warpwise.domain.kernel import CompiledKernel
from warpwise.domain.launch import Launch, Size
from warpwise.domain.measurement import Measurement
from warpwise.store.connection import DAMAGED, Connection
from warpwise.store.errors import StoreError
from warpwise.store.format import decode, decode_record, encode, encode_record
from warpwise.store.record import Record, Timing, code_key, digest, series_key, workload_key

_NEWEST_FIRST = "ORDER BY at DESC, m.rowid DESC"
_RECORDS = "FROM measurements m JOIN codes USING (code_key, compiler)"
_WORKLOADS_OF_CODE = 8
_PAGE = 64


class Store:
    """Threads may share one, and processes may share its file. Every failure is a `StoreError`."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or warpwise_home() / "measurements.sqlite"
        self._connection = Connection(self.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def add(self, record: Record) -> None:
        self.add_all([record])

    def add_all(self, records: Iterable[Record]) -> int:
        """All of them or none. Gives how many were new."""
        with self._connection.writing() as transaction:
            return sum(_insert(transaction, record) for record in records)

    def latest(self, kernel: CompiledKernel, launch: Launch, device_key: str, compiler: str) -> Timing | None:
        condition = "code_key = ? AND device_key = ? AND workload_key = ? AND compiler = ?"
        return next(iter(self._timings(condition, code_key(kernel), device_key, workload_key(launch), compiler)), None)

    def history(self, path: str, name: str, size: Size, device_key: str, limit: int) -> list[Timing]:
        """Of one kernel at one size, across edits, the newest first."""
        return self._timings("series_key = ? AND device_key = ?", series_key(path, name, size), device_key, limit=limit)

    def of_code(self, kernel: CompiledKernel, device_key: str) -> list[Record]:
        """The newest record of each of the code's last few workloads, the newest first."""
        query = f"""
            SELECT kernel, record {_RECORDS} WHERE m.rowid IN (
                SELECT id FROM (
                    SELECT rowid AS id, row_number() OVER (PARTITION BY workload_key {_NEWEST_FIRST}) AS age
                    FROM measurements m WHERE code_key = ? AND device_key = ?
                ) WHERE age = 1
            ) {_NEWEST_FIRST} LIMIT ?"""
        rows = self._connection.read(query, code_key(kernel), device_key, _WORKLOADS_OF_CODE)
        return [self._record(*row) for row in rows]

    def records(self) -> Iterator[Record]:
        """In the order they were added. Others may write meanwhile, since no lock is held between pages."""
        query = f"SELECT m.rowid, kernel, record {_RECORDS} WHERE m.rowid > ? ORDER BY m.rowid LIMIT {_PAGE}"
        last = 0
        while rows := self._connection.read(query, last):
            last = rows[-1][0]
            yield from (self._record(kernel, record) for _, kernel, record in rows)

    def _timings(self, condition: str, *values: str, limit: int = 1) -> list[Timing]:
        query = (
            f"SELECT record, at, code_key, workload_key FROM measurements m WHERE {condition} {_NEWEST_FIRST} LIMIT ?"
        )
        rows = self._connection.read(query, *values, limit)
        with self._decoding():
            return [
                Timing(decode(Measurement, json.loads(record)["measurement"], "measurement"), *keys)
                for record, *keys in rows
            ]

    def _record(self, kernel: str, record: str) -> Record:
        with self._decoding():
            return decode_record(json.loads(record), decode(CompiledKernel, json.loads(kernel), "kernel"))

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, KeyError, TypeError) as error:
            raise StoreError(DAMAGED.format(error), str(self.path)) from None


def _insert(transaction: Transaction, record: Record) -> bool:
    code, series = code_key(record.kernel), series_key(record.kernel.path, record.name, record.size)
    keys = (code, workload_key(record.launch), series, record.device.key, record.compiler, float(record.at))
    identity = digest(*keys, float(record.measurement.time_us))
    transaction.execute(
        "INSERT OR IGNORE INTO codes VALUES (?, ?, ?)", (code, record.compiler, json.dumps(encode(record.kernel)))
    )
    added = transaction.execute(
        "INSERT OR IGNORE INTO measurements VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (identity, *keys, json.dumps(encode_record(record))),
    )
    return added.rowcount == 1
