"""A small editor that drives the real server over stdio. The benchmarks use it too."""

import itertools
import json
import os
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from pathlib import Path
from urllib.request import url2pathname

TIMEOUT_S = 90
FULL_CAPABILITIES = {
    "workspace": {
        "applyEdit": True,
        "workspaceEdit": {"documentChanges": True},
        "inlayHint": {"refreshSupport": True},
        "codeLens": {"refreshSupport": True},
    },
    "window": {"workDoneProgress": True},
    "textDocument": {"hover": {"contentFormat": ["markdown"]}},
}
# With no refresh to fall back on, the server answers a request for hints only once it has them.
PATIENT_CAPABILITIES = FULL_CAPABILITIES | {
    "workspace": {"applyEdit": True, "workspaceEdit": {"documentChanges": True}}
}
EXTENDED_CAPABILITIES = PATIENT_CAPABILITIES | {"experimental": {"warpwise": True}}
WHOLE = {"start": {"line": 0, "character": 0}, "end": {"line": 100_000, "character": 0}}


def offset_of(text, position):
    """Lines end at LF, CRLF or CR alone, and characters are UTF-16 units."""
    starts = [0, *(found.end() for found in re.finditer(r"\r\n|\r|\n", text))]
    start = starts[position["line"]]
    return start + len(text[start:].encode("utf-16-le")[: 2 * position["character"]].decode("utf-16-le"))


def with_edits(text, edits):
    spans = [(offset_of(text, e["range"]["start"]), offset_of(text, e["range"]["end"]), e["newText"]) for e in edits]
    for start, end, new_text in sorted(spans, reverse=True):
        text = text[:start] + new_text + text[end:]
    return text


def microseconds(hint):
    value, unit = re.fullmatch(r"≈\?? ([\d.,]+) (µs|ms|s)", hint["label"]).groups()
    return float(value.replace(",", "")) * {"µs": 1, "ms": 1e3, "s": 1e6}[unit]


class Client:
    def __init__(self, settings=None, capabilities=PATIENT_CAPABILITIES, environment=None, root=None):
        self.process = subprocess.Popen(
            [sys.executable, "-m", "warpwise", "serve"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | (environment or {}),
        )
        self.texts, self.versions = {}, {}
        self.received = []
        self.answer = lambda question: question["actions"][0]
        self.review = lambda _rewrite: "accept"
        self.before_edit = lambda: None
        self._ids = itertools.count(1)
        self._pending = {}
        self._writing = threading.Lock()
        self._news = threading.Condition()
        threading.Thread(target=self._read, daemon=True).start()
        options = {"processId": os.getpid(), "capabilities": capabilities, "initializationOptions": settings}
        self.capabilities = self.request("initialize", options | {"rootUri": root and root.as_uri()})["capabilities"]
        self.notify("initialized", {})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def send(self, message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        with self._writing:
            self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            self.process.stdin.flush()

    def notify(self, method, params):
        self.send({"method": method, "params": params})

    def begin(self, method, params):
        future = Future()
        future.id = next(self._ids)
        self._pending[future.id] = future
        self.send({"id": future.id, "method": method, "params": params})
        return future

    def request(self, method, params):
        return self.begin(method, params).result(TIMEOUT_S)

    def all(self, method):
        return [params for name, params in self.received if name == method]

    def wait_for(self, method, condition=lambda _: True):
        with self._news:
            found = self._news.wait_for(lambda: [each for each in self.all(method) if condition(each)], TIMEOUT_S)
        assert found, f"no such {method} among {self.received}"
        return found[0]

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_S
        while not condition():
            assert time.monotonic() < deadline, self.received
            time.sleep(0.1)

    def message(self, words):
        return self.wait_for("window/showMessage", lambda params: words in params["message"])["message"]

    def diagnostic(self, condition):
        published = self.wait_for("textDocument/publishDiagnostics", lambda p: any(map(condition, p["diagnostics"])))
        return next(filter(condition, published["diagnostics"]))

    def open(self, path, text=None):
        uri = path.as_uri() if isinstance(path, Path) else path
        self.texts[uri], self.versions[uri] = path.read_text() if text is None else text, 1
        document = {"uri": uri, "languageId": "cuda-cpp", "version": 1, "text": self.texts[uri]}
        self.notify("textDocument/didOpen", {"textDocument": document})
        return uri

    def change(self, uri, text):
        self.texts[uri] = text
        self.versions[uri] += 1
        document = {"uri": uri, "version": self.versions[uri]}
        self.notify("textDocument/didChange", {"textDocument": document, "contentChanges": [{"text": text}]})

    def close(self, uri):
        self.notify("textDocument/didClose", {"textDocument": {"uri": uri}})
        del self.texts[uri], self.versions[uri]

    def changed_on_disk(self, path):
        self.notify("workspace/didChangeWatchedFiles", {"changes": [{"uri": path.as_uri(), "type": 2}]})

    def published(self, uri):
        """The diagnostics of the document as it is now, which come once all its forecasts are in."""
        version = (uri, self.versions[uri])
        found = self.wait_for("textDocument/publishDiagnostics", lambda p: (p["uri"], p.get("version")) == version)
        return found["diagnostics"]

    def save(self, uri):
        self.notify("textDocument/didSave", {"textDocument": {"uri": uri}})

    def hints(self, uri, lines=WHOLE):
        return self.request("textDocument/inlayHint", {"textDocument": {"uri": uri}, "range": lines})

    def lenses(self, uri):
        return [lens["command"] for lens in self.request("textDocument/codeLens", {"textDocument": {"uri": uri}})]

    def line_of(self, uri, words):
        return len(re.findall(r"\r\n|\r|\n", self.texts[uri].partition(words)[0]))

    def hover(self, uri, words="__global__"):
        position = {"line": self.line_of(uri, words), "character": 17}
        hover = self.request("textDocument/hover", {"textDocument": {"uri": uri}, "position": position})
        return hover and hover["contents"]["value"]

    def actions(self, uri, words="__global__", **context):
        position = {"line": self.line_of(uri, words), "character": 0}
        where = {"textDocument": {"uri": uri}, "range": {"start": position, "end": position}}
        return self.request("textDocument/codeAction", where | {"context": {"diagnostics": [], **context}})

    def execute(self, command, **more):
        params = {"command": command["command"], "arguments": command["arguments"], **more}
        return self.begin("workspace/executeCommand", params)

    def run(self, name, uri, **target):
        command = {"command": f"warpwise.{name}", "arguments": [{"uri": uri, **target}]}
        return self.execute(command).result(TIMEOUT_S)

    def optimize(self, uri, technique=None, **more):
        command = {"command": "warpwise.optimize", "arguments": [{"uri": uri, "technique": technique}]}
        return self.execute(command, **more)

    def _read(self):
        with self.process.stdout as stream:
            while header := stream.readline():
                while stream.readline().strip():
                    pass
                self._handle(json.loads(stream.read(int(header.partition(b":")[2]))))

    def _handle(self, message):
        if "method" not in message:
            future = self._pending.pop(message["id"])
            if "error" in message:
                future.set_exception(RuntimeError(message["error"]))
            else:
                future.set_result(message["result"])
            return
        method, params = message["method"], message.get("params")
        if "id" in message:
            handlers = {
                "workspace/applyEdit": self._apply,
                "window/showMessageRequest": self.answer,
                "warpwise/reviewRewrite": self.review,
            }
            try:
                self.send({"id": message["id"], "result": handlers[method](params) if method in handlers else None})
            except NotImplementedError:
                self.send({"id": message["id"], "error": {"code": -32601, "message": "Method not found"}})
        with self._news:
            self.received.append((method, params))
            self._news.notify_all()

    def _apply(self, params):
        self.before_edit()
        changes = {each["textDocument"]["uri"]: each for each in params["edit"]["documentChanges"]}
        if any(each["textDocument"]["version"] != self.versions.get(uri) for uri, each in changes.items()):
            return {"applied": False}
        for uri, change in changes.items():
            if uri not in self.texts:
                self.open(uri, Path(url2pathname(uri.removeprefix("file://"))).read_bytes().decode("utf-8-sig"))
            self.change(uri, with_edits(self.texts[uri], change["edits"]))
        return {"applied": True}
