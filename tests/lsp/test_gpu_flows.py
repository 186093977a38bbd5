"""The editor's flows on a GPU: the emulator behind the driver interface, with a scripted clock."""

import psutil
import pytest
from lsprotocol.types import MessageType

from tests.kernels import DOUBLES_ARE_SLOW, SCALE, SUMS
from tests.lsp.client import TIMEOUT_S, Client
from warpwise.store.database import Store

TWO_KERNELS = """#include "factor.h"
__global__ void scale(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= FACTOR;
}
__global__ void shift(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] += 3.0f;
}
void run(float* x) {
    int n = 4096;
    scale<<<(n + 255) / 256, 256>>>(x, n);
    shift<<<(n + 255) / 256, 256>>>(x, n);
}
"""
WARNING = 2


@pytest.fixture
def client(emulated_gpu):
    with Client({"driver": emulated_gpu.driver}) as client:
        yield client


@pytest.fixture
def uri(client, tmp_path):
    (tmp_path / "factor.h").write_text("#define FACTOR 2.5f\n")
    return client.open(tmp_path / "a.cu", TWO_KERNELS)


def labels_when(client, uri, *expected):
    client.wait_until(lambda: [hint["label"] for hint in client.hints(uri)] == list(expected))


def timed(gpu):
    return [name for run in gpu.runs() for name in ("scale", "shift") if name in run["symbol"]]


def test_a_save_times_only_what_changed_and_a_slowdown_is_pointed_out(client, uri, emulated_gpu, tmp_path):
    assert all(hint["label"].startswith("≈") for hint in client.hints(uri))
    assert "Benchmark" in [lens["title"] for lens in client.lenses(uri)]
    client.save(uri)
    labels_when(client, uri, "100 µs", "100 µs")
    assert timed(emulated_gpu) == ["scale", "shift"]

    emulated_gpu.script(us=150)
    client.change(uri, "// moved down a line\n" + TWO_KERNELS.replace("+= 3.0f", "+= 4.0f"))
    assert [hint["label"][0] for hint in client.hints(uri)] == ["1", "≈"]
    client.save(uri)
    labels_when(client, uri, "100 µs", "150 µs")
    assert timed(emulated_gpu)[2:] == ["shift"]
    slowdown = client.diagnostic(lambda each: each.get("code") == "slowdown")
    assert (slowdown["severity"], slowdown["range"]["start"]["line"]) == (WARNING, client.line_of(uri, "void shift"))
    assert "50% slower" in slowdown["message"]
    history = client.hover(uri, "void shift").partition("Last measurements: ")[2]
    assert history.startswith("150 µs (") and ", 100 µs (" in history

    emulated_gpu.script(us=102)
    (tmp_path / "factor.h").write_text("#define FACTOR 7.0f\n")
    client.save((tmp_path / "factor.h").as_uri())
    labels_when(client, uri, "102 µs", "150 µs")
    assert timed(emulated_gpu)[3:] == ["scale"]
    last = client.all("textDocument/publishDiagnostics")[-1]["diagnostics"]
    assert [each["message"].split()[0] for each in last if each.get("code") == "slowdown"] == ["shift"]


def test_two_launches_at_one_size_keep_their_own_histories(client, emulated_gpu, tmp_path):
    emulated_gpu.script(rules=[{"block": [32, 1, 1], "us": 300}])
    uri = client.open(tmp_path / "a.cu", SCALE.replace("(x, n); }", "(x, n);\n scale<<<1, 32>>>(x, n); }"))
    client.save(uri)
    client.wait_until(lambda: "Last measurements: 300 µs" in client.hover(uri, "scale<<<1"))
    (history,) = [line for line in client.hover(uri, "scale<<<1").splitlines() if "Last measurements" in line]
    assert "100 µs" not in history
    published = client.all("textDocument/publishDiagnostics")
    assert not any(each.get("code") == "slowdown" for params in published for each in params["diagnostics"])


def test_a_newer_save_cancels_the_older(client, uri, emulated_gpu):
    emulated_gpu.script(rules=[{"block": [256, 1, 1], "hang": True}], wait_speed=0.01)
    client.save(uri)
    client.wait_until(emulated_gpu.runs)
    hung = psutil.Process(emulated_gpu.runs()[0]["pid"])
    client.change(uri, TWO_KERNELS.replace("255) / 256, 256", "127) / 128, 128"))
    client.save(uri)
    labels_when(client, uri, "100 µs", "100 µs")
    assert not hung.is_running() or hung.status() == psutil.STATUS_ZOMBIE
    assert client.all("window/showMessage") == []


@pytest.mark.parametrize("setting", ["benchmarkOnSave", "trusted"])
def test_a_setting_keeps_saves_off_the_gpu(client, uri, emulated_gpu, setting):
    client.notify("workspace/didChangeConfiguration", {"settings": {"warpwise": {setting: False}}})
    client.save(uri)
    client.execute({"command": "warpwise.benchmark", "arguments": [{"uri": uri, "kernel": "shift"}]}).result(TIMEOUT_S)
    client.message("untrusted" if setting == "trusted" else "shift: measured 100 µs on H200 at n=4096")
    assert timed(emulated_gpu) == ([] if setting == "trusted" else ["shift"])


def test_after_a_fault_is_told_the_next_save_works(client, uri, emulated_gpu):
    emulated_gpu.script(rules=[{"symbol": "scale", "fault": True}])
    client.save(uri)
    assert "illegal" in client.message("Benchmark of scale").lower()
    emulated_gpu.script()
    client.save(uri)
    labels_when(client, uri, "100 µs", "100 µs")


def rewrite(client, emulated_gpu, tmp_path, **script_after_the_edit):
    emulated_gpu.script(rules=[DOUBLES_ARE_SLOW])
    uri = client.open(tmp_path / "sums.cu", SUMS)
    client.before_edit = lambda: emulated_gpu.script(**script_after_the_edit)
    target = {"uri": uri, "technique": "single_precision"}
    client.execute({"command": "warpwise.optimize", "arguments": [target]}).result(TIMEOUT_S)
    assert "measured 3.1× faster" in client.message("Verified on the emulator")
    return uri


def test_an_accepted_rewrite_is_confirmed_and_stored(client, emulated_gpu, tmp_path):
    uri = rewrite(client, emulated_gpu, tmp_path, rules=[DOUBLES_ARE_SLOW], us=155)
    assert client.message("no difference was found").startswith("sums: measured 2.0× faster on H200")
    labels_when(client, uri, "155 µs")
    with Store() as store:
        assert {round(record.measurement.time_us) for record in store.records()} == {310, 100, 155}


@pytest.mark.parametrize(
    ("script", "objection"),
    [
        ({"rules": [DOUBLES_ARE_SLOW], "us": 620}, "is slower: it was measured to take 2.00× as long on H200 at rows"),
        ({"us": 310}, "is not measurably faster"),
        (
            {"rules": [{"ptx": "mul.f64", "wrong": False}], "wrong": True},
            "differs from the original on the GPU: at rows=512",
        ),
    ],
)
def test_a_slower_or_different_rewrite_is_reverted_without_losing_what_was_typed(
    client, emulated_gpu, tmp_path, script, objection
):
    def type_and_revert(question):
        (uri,) = client.texts
        client.change(uri, client.texts[uri] + "// typed since\n")
        return question["actions"][0]

    client.answer = type_and_revert
    uri = rewrite(client, emulated_gpu, tmp_path, **script)
    question = client.wait_for("window/showMessageRequest")
    assert objection in question["message"] and question["type"] == MessageType.Error
    revert = client.wait_for("workspace/applyEdit", lambda params: params["label"] == "Revert sums")
    assert revert["edit"]["documentChanges"][0]["textDocument"]["version"] == 3
    assert client.texts[uri] == SUMS + "// typed since\n"


def test_revert_leaves_rewritten_lines_that_were_edited(client, emulated_gpu, tmp_path):
    def edit_and_revert(question):
        (uri,) = client.texts
        client.change(uri, client.texts[uri].replace("0.3f", "0.25f"))
        return question["actions"][0]

    client.answer = edit_and_revert
    uri = rewrite(client, emulated_gpu, tmp_path, rules=[DOUBLES_ARE_SLOW], us=620)
    client.message("you have edited the rewritten lines")
    assert "0.25f" in client.texts[uri]
