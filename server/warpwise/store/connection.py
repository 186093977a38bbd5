"""The store's SQLite file: its schema, its transactions and its failures."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from warpwise.domain.errors import InputError
from warpwise.store.errors import StoreError
from warpwise.store.format import VERSION

BUSY_LIMIT_S = 10.0
_APPLICATION_ID = int.from_bytes(b"warp")
_SCHEMA = (
    """CREATE TABLE codes (
        code_key TEXT NOT NULL, compiler TEXT NOT NULL, kernel TEXT NOT NULL, PRIMARY KEY (code_key, compiler))""",
    """CREATE TABLE measurements (
        identity TEXT NOT NULL UNIQUE, code_key TEXT NOT NULL, workload_key TEXT NOT NULL, series_key TEXT NOT NULL,
        device_key TEXT NOT NULL, compiler TEXT NOT NULL, at REAL NOT NULL, record TEXT NOT NULL)""",
    "CREATE INDEX by_code ON measurements (code_key, device_key, at)",
    "CREATE INDEX by_series ON measurements (series_key, device_key, at)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)
DAMAGED = "the measurement store is damaged ({}); move it away to start a new one"
_CAUSES = {
    sqlite3.SQLITE_FULL: "the measurement store cannot grow: the disk is full ({})",
    sqlite3.SQLITE_IOERR: "the measurement store cannot be read or written; the disk may be full ({})",
    sqlite3.SQLITE_BUSY: "another process keeps the measurement store locked ({})",
    sqlite3.SQLITE_CORRUPT: DAMAGED,
    sqlite3.SQLITE_NOTADB: DAMAGED,
}
_UNUSABLE = "the measurement store cannot be used ({})"


class Connection:
    """Opens the file at its first use, from any thread. It keeps the rollback journal: WAL fails on network disks."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._sqlite: sqlite3.Connection | None = None
        self._turn = threading.Lock()

    def read(self, query: str, *values: object) -> list[Any]:
        with self._guarded():
            if not self._path.exists():
                return []
            with self._transaction("BEGIN") as sqlite:
                return sqlite.execute(query, values).fetchall() if self._has_schema(sqlite) else []

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._guarded():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._transaction("BEGIN IMMEDIATE") as sqlite:
                for statement in () if self._has_schema(sqlite) else _SCHEMA:
                    sqlite.execute(statement)
                yield sqlite

    def close(self) -> None:
        with self._turn:
            self._drop()

    def _drop(self) -> None:
        if self._sqlite is not None:
            self._sqlite.close()
            self._sqlite = None

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        if not self._path.exists():
            self._drop()
        if self._sqlite is None:
            self._sqlite = sqlite3.connect(self._path, BUSY_LIMIT_S, isolation_level=None, check_same_thread=False)
        with self._sqlite:
            self._sqlite.execute(begin)
            yield self._sqlite

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._turn:
            try:
                yield
            except sqlite3.Error as error:
                self._drop()
                primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                raise StoreError(_CAUSES.get(primary_code, _UNUSABLE).format(error), str(self._path)) from None
            except UnicodeEncodeError as error:
                raise InputError(f"the name {error.object!r} is not valid text") from None
            except OSError as error:
                raise StoreError(_UNUSABLE.format(error.strerror), str(self._path)) from None

    def _has_schema(self, sqlite: sqlite3.Connection) -> bool:
        application, version, tables = sqlite.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not (application or tables):
            return False
        if application != _APPLICATION_ID:
            raise StoreError("this database is not a measurement store; move it away", str(self._path))
        if version != VERSION:
            message = f"the measurement store has format {version}, and this warpwise reads {VERSION}; upgrade warpwise"
            raise StoreError(message, str(self._path))
        return True
