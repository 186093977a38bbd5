"""An OpenAI-compatible endpoint: llama.cpp's real server on loopback, and a stand-in for servers that misbehave."""

import json
import os
import shutil
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.cli.command import warpwise
from tests.conftest import require
from tests.engine.test_model_search import COUNT
from warpwise.domain.errors import InputError, UnavailableError
from warpwise.lsp.settings import Settings, updated
from warpwise.model.answer import AnswerError, LaunchFormula, format_answer
from warpwise.model.choice import open_model
from warpwise.model.endpoint import Endpoint, endpoint_at
from warpwise.model.guide import softmax
from warpwise.model.protocol import Message
from warpwise.model.requests import Task
from warpwise.model.teacher import parse_step, step_chat

KEY = "a-test-key"
HELLO = [Message("system", "Be brief."), Message("user", "Answer with the letter B.")]


@pytest.fixture(scope="module")
def served(small_model):
    require(shutil.which("llama-server"), "llama-server is not on PATH")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --alias small --api-key {KEY} -t 1 -c 4096 -np 1 -ngl 0 --no-webui"
    command = ["llama-server", "--model", small_model, *options.split()]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        try:
            assert any(b"server is listening" in line for line in server.stdout)
            threading.Thread(target=server.stdout.read, daemon=True).start()
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("WARPWISE_API_KEY", KEY)


def test_it_keeps_to_a_grammar_and_gives_the_odds_that_the_file_does(served, small_model):
    with open_model(served) as remote, open_model(str(small_model)) as local:
        assert remote.complete(HELLO, 'root ::= "yes, sir"', 20, 0, 120) == "yes, sir"
        assert softmax(remote.logits(HELLO, "AB", 120)) == pytest.approx(
            softmax(local.logits(HELLO, "AB", 120)), abs=0.1
        )
        with pytest.raises(AnswerError, match="not finished after 2 tokens"):
            remote.complete(HELLO, 'root ::= "a b c d e f"', 2, 0, 120)
        with pytest.raises(AnswerError, match="context size"):
            remote.complete([Message("user", "word " * 5000)], 'root ::= "a"', 2, 0, 120)


def test_it_takes_the_teachers_grammar(served):
    one = ("1", "1", "1")
    task = Task("k", "__global__ void k(int* x) {\n    *x = 0;\n}", LaunchFormula(one, one, "0"))
    chat, shown = step_chat(task, ["tune_block"], []), format_answer(task.code, task.launch)
    turn = (chat.messages[1], Message("assistant", f"technique: tune_block\nwhy: It is small.\n{shown}"))
    with open_model(served) as model:
        step = parse_step(model.complete([*turn, chat.messages[1]], chat.grammar, 200, 0, 300))
    assert step.technique and step.rewrite.definition.startswith("__global__ void k(")


def test_a_request_that_is_given_up_frees_the_server(served):
    with open_model(served) as model:
        with pytest.raises(AnswerError, match="did not finish"):
            model.complete(HELLO, 'root ::= "a b "{1500}', 4000, 0, 2)
        # The server has one slot, and the whole answer would hold it for minutes.
        assert model.complete(HELLO, 'root ::= "yes"', 5, 0, 30) == "yes"


def test_a_wrong_name_or_key_is_named(served, monkeypatch):
    refused = warpwise("model", "use", f"{served}/v1#large")
    assert refused.status == 1 and "no model named 'large'; it has: small" in refused.err
    monkeypatch.setenv("WARPWISE_API_KEY", "another")
    with open_model(served) as model, pytest.raises(UnavailableError, match="status 401"):
        model.logits(HELLO, "AB", 120)


def test_the_endpoint_in_use_is_asked_by_optimize_and_by_teach(served, tmp_path):
    (tmp_path / "a.cu").write_text(COUNT)
    assert "are sent to small" in warpwise("model", "use", served).err
    options = ("--device", "h200", "--json")
    (row,) = warpwise("optimize", "a.cu", "--max-candidates", 1, "--budget", 15, *options, cwd=tmp_path).rows
    assert row["model_calls"] and not any("without the model" in x or "refused" in x for x in row["notes"])
    taught = warpwise("graph", "teach", ".", "--steps", 1, "--budget", 8, *options, cwd=tmp_path)
    assert taught.status == 0 and [(each["kernel"], each["model_calls"] > 0) for each in taught.rows] == [
        ("count", True)
    ]


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (307, b"", "status 307"),
        (200, b"<html>", "not that of an OpenAI"),
        (200, b'{"data": 3}', "not that of an OpenAI"),
    ],
)
def test_a_strange_reply_is_an_error_and_a_redirect_is_not_followed(status, body, cause):
    paths = []

    class Strange(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Strange) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with (
            open_model(f"http://127.0.0.1:{server.server_port}") as model,
            pytest.raises(UnavailableError, match=cause),
        ):
            model.logits(HELLO, "AB", 120)
        server.shutdown()
    assert paths == ["/v1/models"]


def test_a_server_that_refuses_the_grammar_is_asked_without_it():
    class Strict(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(200, {"data": [{"id": "strict"}]})

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            answer = {"choices": [{"finish_reason": "stop", "message": {"content": request["model"]}}]}
            self.reply(400 if "grammar" in request else 200, answer)

        def reply(self, status, content):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

    with HTTPServer(("127.0.0.1", 0), Strict) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with open_model(f"http://127.0.0.1:{server.server_port}") as model:
            assert model.complete(HELLO, 'root ::= "a"', 5, 0, 120) == "strict"
        server.shutdown()


def test_an_address_is_read_as_people_write_it():
    assert endpoint_at("http://localhost:11434/v1/#coder:7b") == Endpoint("http://localhost:11434/v1", "coder:7b")
    assert endpoint_at("http://localhost:8080/v1/chat/completions") == endpoint_at("http://localhost:8080")
    for wrong in (
        "http://",
        "http://localhost /v1",
        "http://me:secret@localhost",
        "http://localhost:port",
        "http://localhost/?key=secret",
    ):
        with pytest.raises(InputError, match="is written as") as error:
            endpoint_at(wrong)
        assert "secret" not in str(error.value)


def test_an_editors_settings_cannot_name_an_endpoint():
    settings, (problem,) = updated(Settings(), {"model": "HTTP://localhost:8080/v1"})
    assert settings.model == "" and "warpwise model use" in problem.message
