import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.corpus import ROOT
from tests.store.records import record
from warpwise.store import connection
from warpwise.store.database import Store
from warpwise.store.errors import StoreError
from warpwise.store.lines import import_lines

HERE = Path(__file__).parent
PRELUDE = "import os, sys\nfrom tests.store.records import record\nfrom warpwise.store.database import Store\n"


@pytest.fixture
def store():
    with Store() as store:
        yield store


def start(program, *arguments):
    command = [sys.executable, "-B", "-c", PRELUDE + program, *arguments]
    return subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True)


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def latest(store, like):
    timing = store.latest(like.kernel, like.launch, like.device.key, like.compiler)
    return timing and timing.at


def times(found):
    return [each.at for each in found]


def test_reading_creates_nothing(tmp_path):
    with Store(tmp_path / "folder/store.sqlite") as store:
        assert latest(store, record()) is None
        assert store.of_code(record().kernel, "h200") == store.history("a", "k", {}, "h200", 3) == []
        assert list(store.records()) == list(tmp_path.iterdir()) == []


def test_records_come_back_whole_and_code_is_kept_once(store):
    records = [record(at, n=at, path=f"/caf\udce9/{at}.cu") for at in range(150)]
    assert (store.add_all(records), store.add_all(records[:3])) == (150, 0)
    assert list(store.records()) == records
    assert sql(store.path, "SELECT count(*) FROM codes") == [(1,)]


def test_latest_needs_the_same_code_workload_device_and_compiler(store):
    others = [record(5, code="exit;"), record(6, n=9), record(7, device="t4"), record(8, compiler="NVRTC 14.0")]
    store.add_all([record(3), record(2), *others])
    assert [latest(store, like) for like in (record(path="/moved.cu"), *others)] == [3, 5, 6, 7, 8]


def test_history_follows_a_kernel_across_edits(store):
    store.add_all([record(1), record(3, code="exit;"), record(2), record(4, n=9), record(5, path="/other.cu")])
    store.add(record(6, device="t4"))
    assert times(store.history("/project/scale.cu", "scale", {"a": 0.5, "n": 8.0}, "h200", 2)) == [3, 2]


def test_one_workload_does_not_crowd_out_the_others_of_its_code(store):
    store.add_all([record(0, n=9), *map(record, range(1, 30)), record(40, code="exit;"), record(41, device="t4")])
    assert times(store.of_code(record().kernel, "h200")) == [29, 0]


def test_processes_and_threads_share_a_store_from_its_creation(store):
    program = "for at in range(25): Store().add(record(at + int(sys.argv[1])))"
    writers = [start(program, first) for first in ("0", "25")]
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(store.add, map(record, range(50, 75))))
    assert [writer.communicate()[1] for writer in writers] == ["", ""]
    assert sorted(times(store.records())) == list(range(75))


def test_a_kill_in_the_middle_of_a_write_loses_nothing(store):
    store.add(record(1))
    before = store.path.stat().st_size
    writer = start("""
def records():
    yield from (record(at, code=f"{at};", cubin=bytes(1 << 20)) for at in range(2, 9))
    os.kill(os.getpid(), 9)
Store().add_all(records())""")
    writer.communicate()
    assert writer.returncode == -signal.SIGKILL
    assert store.path.stat().st_size > before
    assert times(store.records()) == [1]
    store.add(record(9))
    assert times(store.records()) == [1, 9]


def test_a_full_disk_loses_nothing(store):
    store.add(record(1))
    writer = start("""
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 17, 1 << 17))
store = Store()
try:
    store.add(record(2, code="exit;", cubin=bytes(1 << 20)))
except Exception as error:
    print(type(error).__name__, error, file=sys.stderr)
store.add(record(3))""")
    message = writer.communicate()[1]
    assert message.startswith("StoreError") and "disk may be full" in message
    assert times(store.records()) == [1, 3]


def test_a_store_that_stays_locked_says_so(store, monkeypatch):
    monkeypatch.setattr(connection, "BUSY_LIMIT_S", 0.05)
    store.add(record(1))
    with closing(sqlite3.connect(store.path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(StoreError, match="keeps the measurement store locked"):
            store.add(record(2))
    store.add(record(3))
    assert times(store.records()) == [1, 3]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: sql(path, "PRAGMA user_version = 2"), "has format 2.*upgrade"),
        (lambda path: sql(path, "PRAGMA application_id = 0"), "not a measurement store"),
        (lambda path: path.write_bytes(b"some text" * 99), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
    ],
)
def test_a_store_that_cannot_be_read_is_never_overwritten(spoil, cause):
    with Store() as store:
        store.add(record(1))
    spoil(store.path)
    spoiled = store.path.read_bytes()
    for use in (lambda: store.add(record(2)), lambda: latest(store, record())):
        with store, pytest.raises(StoreError, match=cause):
            use()
    assert store.path.read_bytes() == spoiled


def test_a_store_that_was_deleted_starts_again(store):
    store.add(record(1))
    store.path.unlink()
    store.add(record(2))
    assert times(store.records()) == [2]


def test_format_1_still_opens(store):
    """The two files are never made again. If this fails, give the new field a default, or migrate."""
    shutil.copy(HERE / "format_1.sqlite", store.path)
    expected = [record(1), record(2, n=9), record(3, code="exit;")]
    for kept, fresh in zip(store.records(), expected, strict=True):
        assert (kept.kernel, kept.launch, kept.measurement) == (fresh.kernel, fresh.launch, fresh.measurement)
        assert (kept.device.sm_count, latest(store, fresh)) == (132, fresh.at)
    assert times(store.history("/project/scale.cu", "scale", expected[0].size, "h200", 9)) == [3, 1]
    assert import_lines(store, HERE / "format_1.jsonl") == 0
