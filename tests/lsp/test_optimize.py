import re
import shutil
import subprocess

import psutil
import pytest

from tests.conftest import require
from tests.corpus import ROOT, family_file
from tests.kernels import MATMUL
from tests.lsp.client import TIMEOUT_S, Client, microseconds

CANCELLED = -32800


def progress_kinds(client):
    return [params["value"]["kind"] for params in client.all("$/progress")]


def searching(client):
    return client.wait_for("$/progress", lambda params: params["value"]["kind"] == "report")["token"]


def test_open_hint_hover_action_edit_and_nvcc_compiles_the_result(tmp_path, nvcc):
    original = family_file("sgemm", "0.cu").read_text().replace("\n", "\r\n").rstrip() + "  // 😀"
    with Client() as client:
        uri = client.open(tmp_path / "sgemm.cu", original)
        (before,) = client.hints(uri)
        assert [lens["title"] for lens in client.lenses(uri)][1] == "Optimize"
        assert "limited by" in client.hover(uri)
        client.optimize(uri).result(TIMEOUT_S)
        (edit,) = client.all("workspace/applyEdit")
        assert edit["edit"]["documentChanges"][0]["textDocument"] == {"uri": uri, "version": 1}
        assert client.all("window/showMessageRequest") == []
        assert re.search(r"forecast ≈ [\d.]+× faster on H200 at M=", client.message("Verified"))
        kinds = progress_kinds(client)
        assert (kinds[0], set(kinds[1:-1]), kinds[-1]) == ("begin", {"report"}, "end")
        (after,) = client.hints(uri)
        edited = client.texts[uri]
    assert microseconds(after) < microseconds(before) / 2
    assert re.search(r"int col = .*threadIdx\.x", edited)
    assert edited.endswith("}  // 😀") and "\n" not in edited.replace("\r\n", "")
    (tmp_path / "edited.cu").write_text(edited)
    subprocess.run([nvcc, "-arch=sm_90", "-c", "edited.cu"], cwd=tmp_path, check=True)


def test_text_typed_during_the_search_is_not_overwritten(tmp_path):
    with Client() as client:
        uri = client.open(tmp_path / "a.cu", MATMUL)
        command = client.optimize(uri)
        searching(client)
        client.change(uri, "// typed\n" + MATMUL)
        command.result(TIMEOUT_S)
        client.message("nothing was overwritten")
        assert client.all("workspace/applyEdit") == []


def test_an_edit_that_crosses_a_keystroke_is_refused_by_its_version(tmp_path):
    with Client() as client:
        uri = client.open(tmp_path / "a.cu", MATMUL)
        client.before_edit = lambda: client.change(uri, "// typed\n" + MATMUL)
        client.optimize(uri).result(TIMEOUT_S)
        client.message("did not apply")
        assert client.texts[uri] == "// typed\n" + MATMUL


@pytest.mark.parametrize("how", ["progress", "request"])
def test_cancel_ends_the_search_and_its_worker(tmp_path, how):
    with Client() as client:
        uri = client.open(tmp_path / "a.cu", MATMUL)
        command = client.optimize(uri, workDoneToken="the editor's own")
        assert searching(client) == "the editor's own"
        server = psutil.Process(client.process.pid)
        workers = server.children()
        if how == "progress":
            client.notify("window/workDoneProgress/cancel", {"token": "the editor's own"})
            assert command.result(TIMEOUT_S) is None
        else:
            client.notify("$/cancelRequest", {"id": command.id})
            assert command.exception(TIMEOUT_S).args[0]["code"] == CANCELLED
        client.wait_for("$/progress", lambda params: params["value"]["kind"] == "end")
        gone, _ = psutil.wait_procs(workers, timeout=2)
        assert len(gone) == 1
        assert len(client.hints(uri)) == 1
        assert client.all("workspace/applyEdit") == []


@pytest.mark.parametrize("answer", ["Apply", "Discard"])
def test_an_assumption_is_shown_before_the_edit(answer):
    with Client() as client:
        uri = client.open(ROOT / "examples" / "spmv.cu")
        client.answer = lambda _: {"title": answer}
        target = {"uri": uri, "kernel": "spmv", "technique": "accumulate_in_register"}
        client.execute({"command": "warpwise.optimize", "arguments": [target]}).result(TIMEOUT_S)
        assert "overlap" in client.wait_for("window/showMessageRequest")["message"]
        assert client.versions[uri] == (2 if answer == "Apply" else 1)


def test_wrong_commands_are_told_and_a_client_without_progress_is_served(tmp_path):
    with Client(capabilities={}) as client:
        uri = client.open(tmp_path / "a.cu", MATMUL)
        assert "**" in client.hover(uri)
        for arguments, cause in [([], "one argument"), ([{"uri": uri, "kernel": "gemm"}], "no kernel is named 'gemm'")]:
            client.execute({"command": "warpwise.optimize", "arguments": arguments}).result(TIMEOUT_S)
            client.message(cause)
        client.execute({"command": "warpwise.benchmark", "arguments": [{"uri": uri}]}).result(TIMEOUT_S)
        client.optimize(uri).result(TIMEOUT_S)
        assert (client.all("$/progress"), client.versions[uri]) == ([], 2)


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
    assert re.fullmatch(r"≈\?? [\d.]+ ms", done.stdout)
    assert re.search(r"int col = .*threadIdx\.x", kernel.read_text())
    assert "0, stream>>>" in kernel.read_text()
