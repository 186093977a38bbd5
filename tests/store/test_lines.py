import json
from contextlib import suppress
from random import Random

import pytest

from tests.store.records import record
from warpwise.domain.errors import InputError
from warpwise.store.database import Store
from warpwise.store.lines import export_lines, import_lines

RECORDS = [record(1), record(2, n=9, path="/é.cu"), record(3, code="exit;")]


@pytest.fixture
def exported(tmp_path):
    with Store(tmp_path / "source.sqlite") as source:
        source.add_all(RECORDS)
        assert export_lines(source, tmp_path / "lines.jsonl") == 3
    return tmp_path / "lines.jsonl"


@pytest.fixture
def store():
    with Store() as store:
        yield store


def test_an_export_comes_back_whole_and_once(exported, store):
    assert exported.read_text().count('"cubin"') == 2
    exported.write_bytes(b"\xef\xbb\xbf" + exported.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert [import_lines(store, exported) for _ in range(2)] == [3, 0]
    assert list(store.records()) == RECORDS


def test_fields_may_come_and_go(exported, store):
    text = exported.read_text().replace('"sm_count"', '"a_later_field": [1], "sm_count"')
    exported.write_text(text.replace(', "needs_relaxed_constexpr": false', ""))
    assert "constexpr" not in exported.read_text()
    import_lines(store, exported)
    assert list(store.records()) == RECORDS


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format": 1', '"format": 2', "format 2.*upgrade"),
        ('"format": 1,', '"format": 1', "not JSON"),
        ('"code": "', '"code": "x', "no line up to here holds its `kernel`"),
        ('"time_us": 102.0', '"time_us": NaN', "not finite"),
        ('"grid": [2, 1, 1]', '"grid": [2, 1]', "`record.launch.grid` cannot be"),
        ('"role": "inout"', '"role": "both"', "role` cannot be 'both'"),
        ('"warm_us"', '"hot_us"', "`record.measurement.warm_us` is missing"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_imported(exported, store, old, new, cause):
    lines = exported.read_text().splitlines()
    exported.write_text("\n".join([lines[0], lines[1].replace(old, new), lines[2]]))
    with pytest.raises(InputError, match=rf"lines\.jsonl:2: .*{cause}"):
        import_lines(store, exported)
    assert not store.path.exists()


def test_whatever_is_imported_can_be_read(exported, store):
    random = Random(0)
    first = exported.read_text().splitlines()[0]
    for at in range(300):
        holder = line = json.loads(first)
        line["record"]["at"] = at
        while True:
            key = random.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not isinstance(holder[key], dict | list) or random.random() < 0.15:
                break
            holder = holder[key]
        holder[key] = random.choice([None, -1, 1.5, 10**400, True, "", "\udc80", [], [[]], {}, {"is": "buffer"}])
        exported.write_text(json.dumps(line))
        with suppress(InputError):
            import_lines(store, exported)
    assert 0 < len(list(store.records())) < 100


def test_paths_that_cannot_work_are_refused(store, tmp_path):
    store.add(record())
    for path in (store.path, tmp_path, tmp_path / "missing/lines.jsonl"):
        with pytest.raises(InputError, match="the export"):
            export_lines(store, path)
        with pytest.raises(InputError, match=r"cannot read|not JSON"):
            import_lines(store, path)
    assert list(store.records()) == [record()]
