import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from types import SimpleNamespace

import pytest

from tests.cli.command import warpwise
from warpwise.domain.errors import UnavailableError
from warpwise.model.catalogue import MODELS, default_model
from warpwise.model.choice import model_in_use
from warpwise.model.download import download_model

DEFAULT_MODEL = default_model()
# The hub's client writes 10 MB at a time.
WEIGHTS = Random(0).randbytes(1000) * 25_000


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        is_known = any(self.path == f"/{each.repository}/resolve/main/{each.file_name}" for each in MODELS)
        self.reply(self.server.status if is_known else 404, len(WEIGHTS))

    def do_GET(self):
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").removesuffix("-"))
        self.server.starts.append(start)
        self.reply(206 if start else 200, len(WEIGHTS) - start)
        first_part = self.server.content[start : start + 12_000_000]
        self.wfile.write(first_part)
        self.server.flowing.wait()
        self.wfile.write(self.server.content[start + len(first_part) :])

    def reply(self, status, length):
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.send_header("ETag", f'"{hashlib.sha256(WEIGHTS).hexdigest()}"')
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.status, server.content, server.starts, server.flowing = 200, WEIGHTS, [], threading.Event()
        server.flowing.set()
        server.handle_error = lambda *_: None
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("HF_TOKEN", "HF_HUB_OFFLINE"):
            monkeypatch.delenv(name, raising=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.flowing.set()
        server.shutdown()


def ignore(done, total):
    pass


def test_a_cancelled_download_resumes_and_is_then_the_default(hub, empty_home):
    def cancel(done, total):
        if done:
            raise KeyboardInterrupt

    hub.flowing.clear()
    with pytest.raises(KeyboardInterrupt):
        download_model(DEFAULT_MODEL, cancel)
    assert model_in_use() is None

    hub.flowing.set()
    reports = []
    path = download_model(DEFAULT_MODEL, lambda *report: reports.append(report))
    assert str(path) == model_in_use() == str(empty_home / "models" / DEFAULT_MODEL.file_name)
    assert path.read_bytes() == WEIGHTS
    assert reports[0][0] == hub.starts[1] > 0
    assert reports[-1] == (len(WEIGHTS), len(WEIGHTS))

    assert download_model(DEFAULT_MODEL, ignore) == path
    assert len(hub.starts) == 2


def test_a_refusal_is_explained(hub):
    hub.status = 403
    with pytest.raises(UnavailableError, match=r"refused with status 403.*--model"):
        download_model(DEFAULT_MODEL, ignore)
    assert model_in_use() is None


def test_a_damaged_download_is_not_kept(hub, empty_home):
    hub.content = WEIGHTS[::-1]
    with pytest.raises(UnavailableError, match="damaged"):
        download_model(DEFAULT_MODEL, ignore)
    assert model_in_use() is None
    assert not list(empty_home.rglob("*.partial"))


def test_the_command_says_what_it_fetches_and_where_it_went(hub, empty_home):
    done = warpwise("model", "download", "--json")
    assert f"({DEFAULT_MODEL.size_gb} GB, {DEFAULT_MODEL.licence})" in done.err
    assert (done.status, done.rows) == (0, [{"path": model_in_use()}])
    assert DEFAULT_MODEL.path.read_bytes() == WEIGHTS


@pytest.mark.parametrize(("memory_gb", "name"), [(64, "7b"), (16, "7b"), (8, "1.5b"), (2, "1.5b")])
def test_the_default_suits_the_memory(monkeypatch, memory_gb, name):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=memory_gb * 2**30))
    assert default_model().name == f"qwen2.5-coder-{name}"


def test_models_are_listed_chosen_and_removed(hub, tmp_path):
    def in_use():
        return [row["name"] for row in warpwise("model", "list", "--json").rows if row["in_use"]]

    large, small = (each.name for each in MODELS)
    refused = warpwise("model", "use", small)
    assert refused.status == 2 and f"warpwise model download {small}" in refused.err
    for name in (small, large):
        assert warpwise("model", "download", name).status == 0
    assert in_use() == [large]
    assert warpwise("model", "use", small).status == 0 and in_use() == [small]
    assert warpwise("model", "remove", small).status == 0 and in_use() == [large]
    assert not MODELS[1].path.exists() and warpwise("model", "remove", small).status == 2
    (own := tmp_path / "own.gguf").write_bytes(b"GGUF")
    assert warpwise("model", "use", own.name, cwd=tmp_path).status == 0 and in_use() == [str(own)]
    assert warpwise("model", "remove", own).status == 2 and own.exists()
    assert warpwise("model", "use", "none", "--json").rows == [{"in_use": None}]
    assert warpwise("model", "use", "auto", "--json").rows == [{"in_use": str(MODELS[0].path)}]
