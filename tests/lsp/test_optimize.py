import re
import shutil
import subprocess

import psutil

from tests.conftest import require
from tests.corpus import ROOT, family_file
from tests.kernels import MATMUL, TECHNIQUE
from tests.lsp.client import TIMEOUT_S, Client, microseconds

CANCELLED = -32800


def progress_kinds(client):
    return [params["value"]["kind"] for params in client.all("$/progress")]


def searching(client, words=""):
    return client.wait_for("$/progress", lambda it: it["value"]["kind"] == "report" and words in it["value"]["message"])


def test_open_hint_hover_action_edit_and_nvcc_compiles_the_result(tmp_path, nvcc):
    original = family_file("sgemm", "0.cu").read_text().replace("\n", "\r\n").rstrip() + "  // 😀"
    with Client({"maxCandidates": 4}) as client:
        uri = client.open(tmp_path / "sgemm.cu", original)
        (before,) = client.hints(uri)
        assert [lens["title"] for lens in client.lenses(uri)][1] == "Optimize"
        assert "limited by" in client.hover(uri)
        (action,) = (each for each in client.actions(uri) if "Optimize" in each["title"])
        client.execute(action["command"]).result(TIMEOUT_S)
        (edit,) = client.all("workspace/applyEdit")
        assert edit["edit"]["documentChanges"][0]["textDocument"] == {"uri": uri, "version": 1}
        assert re.search(r"forecast ≈\?? [\d.]+× faster on H200 at M=.* \(≈ [\d.]+×\)\.", client.message("Verified"))
        kinds = progress_kinds(client)
        assert (kinds[0], set(kinds[1:-1]), kinds[-1]) == ("begin", {"report"}, "end")
        (after,) = client.hints(uri)
        edited = client.texts[uri]
    assert microseconds(after) < microseconds(before)
    assert edited.endswith("}  // 😀") and "\n" not in edited.replace("\r\n", "")
    (tmp_path / "edited.cu").write_text(edited)
    subprocess.run([nvcc, "-arch=sm_90", "-c", "edited.cu"], cwd=tmp_path, check=True)


def test_text_typed_during_the_search_is_not_overwritten(client, tmp_path):
    uri = client.open(tmp_path / "a.cu", MATMUL)
    command = client.optimize(uri, TECHNIQUE)
    client.wait_for("$/progress")
    client.change(uri, "// typed\n" + MATMUL)
    command.result(TIMEOUT_S)
    client.message("nothing was overwritten")
    assert client.all("workspace/applyEdit") == []


def test_an_edit_that_crosses_a_keystroke_is_refused_by_its_version(client, tmp_path):
    uri = client.open(tmp_path / "a.cu", MATMUL.replace(" inner=1024", ""))
    client.before_edit = lambda: client.change(uri, "// typed\n" + MATMUL)
    client.run("setWorkload", uri)
    client.message("did not apply")
    assert client.texts[uri] == "// typed\n" + MATMUL


def test_a_cancelled_request_ends_the_search_and_its_workers_and_offers_nothing(client, tmp_path):
    uri, server = client.open(tmp_path / "a.cu", MATMUL), psutil.Process(client.process.pid)
    command = client.optimize(uri, workDoneToken="the editor's own")
    assert searching(client)["token"] == "the editor's own"
    (search,) = (each for each in server.children() if each.children())
    workers = [search, *search.children()]
    client.notify("$/cancelRequest", {"id": command.id})
    assert command.exception(TIMEOUT_S).args[0]["code"] == CANCELLED
    client.wait_for("$/progress", lambda params: params["value"]["kind"] == "end")
    _, alive = psutil.wait_procs(workers, timeout=3)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
    assert len(client.hints(uri)) == 1
    assert client.all("workspace/applyEdit") == client.all("window/showMessageRequest") == []


def test_cancel_asks_about_the_best_verified_rewrite_so_far_and_an_action_stands_in_for_the_question(client, tmp_path):
    def cannot_ask(_question):
        raise NotImplementedError

    client.answer = cannot_ask
    uri = client.open(tmp_path / "a.cu", MATMUL)
    command = client.optimize(uri)
    client.notify("window/workDoneProgress/cancel", {"token": searching(client, "verified ≈")["token"]})
    assert command.result(TIMEOUT_S) is None
    assert client.wait_for("window/showMessageRequest")["message"].startswith("Cancelled. This is the best verified")
    client.message("Nothing has changed yet")
    assert client.texts[uri] == MATMUL
    (action,) = (each for each in client.actions(uri) if each["title"].startswith("Apply the rewrite (forecast"))
    client.execute(action["command"]).result(TIMEOUT_S)
    assert client.texts[uri] != MATMUL


def test_an_assumption_is_shown_before_the_edit(client):
    uri = client.open(ROOT / "examples" / "spmv.cu")
    client.answer = lambda _: {"title": "Discard"}
    client.optimize(uri, "accumulate_in_register").result(TIMEOUT_S)
    (question,) = client.all("window/showMessageRequest")
    assert "overlap" in question["message"]
    assert client.versions[uri] == 1


def test_wrong_commands_are_told_and_a_client_without_progress_is_served(tmp_path):
    with Client(capabilities={}) as client:
        uri = client.open(tmp_path / "a.cu", MATMUL)
        assert "**" in client.hover(uri)
        for arguments, cause in [([], "one argument"), ([{"uri": uri, "kernel": "gemm"}], "no kernel is named 'gemm'")]:
            client.execute({"command": "warpwise.optimize", "arguments": arguments}).result(TIMEOUT_S)
            client.message(cause)
        client.run("benchmark", uri)
        client.optimize(uri, TECHNIQUE).result(TIMEOUT_S)
        assert (client.all("$/progress"), client.all("warpwise/status"), client.versions[uri]) == ([], [], 2)


def test_neovim_shows_the_hint_and_applies_the_rewrite(tmp_path):
    nvim = shutil.which("nvim")
    require(nvim, "Neovim is not on PATH")
    setup = re.search(r"```lua\n(.*?)```", (ROOT / "docs" / "editors.md").read_text(), re.DOTALL)[1]
    (tmp_path / "init.lua").write_text(setup)
    kernel = tmp_path / "matmul.cu"
    kernel.write_text(MATMUL)
    script = ROOT / "tests" / "lsp" / "neovim.lua"
    command = [nvim, "--headless", "-n", "-i", "NONE", "-u", "init.lua", "matmul.cu", "-c", f"luafile {script}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=TIMEOUT_S)
    assert done.returncode == 0, done.stderr
    assert re.fullmatch(r"≈\?? [\d.]+ ms on H200, then on A100", done.stdout)
    assert kernel.read_text() != MATMUL
    assert "0, stream>>>" in kernel.read_text()
