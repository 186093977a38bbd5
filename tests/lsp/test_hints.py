import re

import psutil
import pytest

from tests.corpus import ROOT
from tests.kernels import MATMUL, SCALE
from tests.lsp.client import FULL_CAPABILITIES, Client, microseconds

ERROR, INFORMATION, HINT = 1, 3, 4


def test_the_hint_follows_the_size_in_the_comment(client, tmp_path):
    uri = client.open(tmp_path / "a.cu", MATMUL)
    (small,) = client.hints(uri)
    client.change(uri, MATMUL.replace("inner=1024", "inner=8192"))
    (large,) = client.hints(uri)
    assert 5 < microseconds(large) / microseconds(small) < 20
    assert "inner=8192" in large["tooltip"]


def test_a_project_spec_gives_the_sizes(client):
    uri = client.open(ROOT / "examples" / "spmv.cu")
    assert "Values from the spec: rows=500000 entries=16000000" in client.hover(uri)


def test_a_default_size_is_shown_as_assumed(client, tmp_path):
    uri = client.open(tmp_path / "a.cu", SCALE)
    assert re.fullmatch(r"n=\d+ \(assumed\)", client.lenses(uri)[-1]["title"])
    assert "`// warpwise: NAME=VALUE`" in client.hover(uri)


def test_the_hover_explains_the_signature_and_the_launch_and_leaves_the_body(client, tmp_path):
    uri = client.open(tmp_path / "a.cu", MATMUL)
    hover = client.hover(uri)
    for fact in ("on H200", "limited by", "90% interval", "warm cache", "of the peak", "registers", "occupancy"):
        assert fact in hover
    assert "grid 32×32, block 32×32" in hover
    assert "Costliest lines: 12 " in hover
    assert "rows=1024 cols=1024 inner=1024" in hover
    assert client.hover(uri, "matmul<<<") == hover
    assert client.hover(uri, "float sum") is None


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_positions_are_utf16_and_only_line_endings_end_lines(client, tmp_path, ending):
    text = "// \f \u2028 \x85\n" + SCALE.replace("int n) {\n", "int n) {  // 😀\n")
    uri = client.open(tmp_path / "dossier é" / "a b.cu", text.replace("\n", ending))
    (hint,) = client.hints(uri)
    assert hint["position"] == {"line": 1, "character": len("__global__ void scale(float* x, int n) {  // ") + 2}


@pytest.mark.parametrize("uri", ["untitled:Untitled-1", "file:///c%3A/My%20Code/%C3%A9/a.cu", "git:/a.cu?%7B%7D"])
def test_a_document_that_is_not_on_this_disk_gets_a_hint_and_edits_under_its_own_uri(client, uri):
    assert len(client.hints(client.open(uri, "\ufeff" + SCALE))) == 1
    client.run("setWorkload", uri)
    assert re.fullmatch(r"\ufeff// warpwise: n=\d+\n" + re.escape(SCALE), client.texts[uri])


def test_markup_in_the_users_text_stays_text(client, tmp_path):
    text = SCALE.replace("x[i] *= 2.0f;", 'static_assert(false, "<img src=x> [a](command:b) *c*");')
    hover = client.hover(client.open(tmp_path / "a.cu", text))
    assert r"\<img src=x\> \[a\](command:b) \*c\*" in hover


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("*= 2.0f;", "*= 2.0f", 4, 'expected a ";"'),
        ("2.0f", "factor", 3, '"factor" is undefined'),
        ("if (i < n) x", "while (n > 0) x", 3, "does not end"),
        ("__global__", "// warpwise: m=4\n__global__", 1, "does not depend on m"),
        ("2.0f;\n}", "2.0f;\n", 1, "{"),
    ],
)
def test_bad_input_names_its_cause_and_line_and_the_server_goes_on(client, tmp_path, old, new, line, cause):
    uri = client.open(tmp_path / "a.cu", SCALE.replace(old, new))
    diagnostic = client.diagnostic(lambda each: each["message"].startswith("No forecast"))
    assert cause in diagnostic["message"]
    assert diagnostic["range"]["start"]["line"] + 1 == line
    assert client.hints(uri) == []
    client.change(uri, SCALE)
    assert len(client.hints(uri)) == 1


def test_a_broken_kernel_leaves_the_others_their_hints(client, tmp_path):
    uri = client.open(tmp_path / "a.cu", SCALE.replace("2.0f", "factor") + MATMUL)
    (hint,) = client.hints(uri)
    assert hint["position"]["line"] == client.line_of(uri, "void matmul")
    assert client.lenses(uri)[0]["title"] == 'No forecast: line 3: identifier "factor" is undefined'


def test_a_costly_line_gets_a_hint_with_its_doc_and_its_quick_fix(client, tmp_path):
    uri = client.open(tmp_path / "a.cu", MATMUL)
    diagnostic = client.diagnostic(lambda each: each.get("code") == "coalesce_access")
    assert (diagnostic["severity"], diagnostic["range"]["start"]["line"]) == (HINT, client.line_of(uri, "sum +="))
    assert diagnostic["codeDescription"]["href"].endswith("techniques.md#coalesce_access")
    fixes = client.actions(uri, "sum +=", only=["quickfix"])
    (fix,) = (each for each in fixes if each["diagnostics"] == [diagnostic])
    # Elsewhere in the kernel, each technique that applies is a refactoring.
    rewrites = {each["title"]: each["command"] for each in client.actions(uri, only=["refactor.rewrite"])}
    assert rewrites[fix["title"]] == fix["command"]
    assert {"tune_block", None} < {each["arguments"][0].get("technique") for each in rewrites.values()}
    assert [title for title in rewrites if "Optimize" in title] == ["Optimize this kernel"]
    client.execute(fix["command"]).result()
    client.hints(uri)
    assert client.texts[uri] != MATMUL
    assert "coalesce_access" not in [each.get("code") for each in client.published(uri)]


RACY = """
__global__ void reverse(float* x) {
    __shared__ float tile[128];
    tile[threadIdx.x] = x[threadIdx.x];
    x[threadIdx.x] = tile[127 - threadIdx.x];
}
void run(float* x) { reverse<<<1, 128>>>(x); }
"""


def test_a_race_is_an_error_on_its_line(client, tmp_path):
    uri = client.open(tmp_path / "a.cu", RACY)
    diagnostic = client.diagnostic(lambda each: each.get("code") == "race")
    assert (diagnostic["severity"], diagnostic["range"]["start"]["line"]) == (ERROR, client.line_of(uri, "127 -"))
    assert "thread 127 of block 0 writes it on line 4" in diagnostic["message"]


def test_a_fault_that_rests_on_guessed_sizes_is_no_error(client, tmp_path):
    client.open(tmp_path / "a.cu", SCALE.replace("x[i] *= 2.0f", "x[i] += x[n - 1 - i]"))
    diagnostic = client.diagnostic(lambda each: each.get("code") == "race")
    assert diagnostic["severity"] == INFORMATION
    assert diagnostic["message"].startswith("With guessed")


def test_saving_a_header_updates_the_files_that_include_it(client, tmp_path):
    header = tmp_path / "block.h"
    header.write_text("#define BLOCK 256\n")
    uri = client.open(tmp_path / "a.cu", '#include "block.h"\n' + SCALE.replace("256>>>", "BLOCK>>>"))
    assert "block 256" in client.hover(uri)
    header.write_text("#define BLOCK 512\n")
    client.save(header.as_uri())
    assert "block 512" in client.hover(uri)
    header.write_text("#define BLOCK 1024\n")
    client.changed_on_disk(header)
    assert "block 1024" in client.hover(uri)


def test_a_kernel_from_a_header_has_its_hint_and_hover_at_its_launch(client, tmp_path):
    kernel, _, launch = SCALE.partition("void run")
    (tmp_path / "scale.cuh").write_text(kernel)
    uri = client.open(tmp_path / "a.cu", f'#include "scale.cuh"\nvoid run{launch}')
    (hint,) = client.hints(uri)
    assert hint["position"]["line"] == 1
    assert "block 256" in client.hover(uri, "scale<<<")
    assert client.actions(uri, "scale<<<")[0]["title"] == "Optimize this kernel"


def test_half_a_surrogate_pair_and_a_malformed_request_get_answers(client, tmp_path):
    uri = client.open(tmp_path / "a.cu", "// \ud83d\n" + SCALE)
    assert len(client.hints(uri)) == 1
    with pytest.raises(RuntimeError, match="-32602"):
        client.request("textDocument/hover", {"textDocument": {"uri": uri}})


def test_the_server_goes_on_after_its_workers_are_killed(client, tmp_path):
    uri = client.open(tmp_path / "a.cu", SCALE)
    client.hints(uri)
    workers = psutil.Process(client.process.pid).children()
    for worker in workers:
        worker.kill()
    psutil.wait_procs(workers, timeout=0.5)
    client.change(uri, MATMUL)
    assert len(client.hints(uri)) == 1


def test_settings_apply_without_a_restart_and_wrong_ones_are_named(tmp_path):
    with Client({"device": "abacus"}, FULL_CAPABILITIES) as client:
        assert "h200" in client.message("abacus")
        uri = client.open(tmp_path / "a.cu", SCALE.replace("256>>>", "BLOCK>>>"))
        settings = {"device": "a100", "defines": ["BLOCK=512"], "budget": "long"}
        client.notify("workspace/didChangeConfiguration", {"settings": {"warpwise": settings}})
        client.message("warpwise.budget must be a number")
        client.wait_for("workspace/inlayHint/refresh")
        hover = client.hover(uri)
    assert "on A100" in hover and "block 512" in hover and "-DBLOCK=512" in hover


@pytest.mark.parametrize("is_polite", [True, False])
def test_the_server_and_its_workers_end_with_the_editor(tmp_path, is_polite):
    with Client() as client:
        client.optimize(client.open(tmp_path / "a.cu", MATMUL))
        client.wait_for("$/progress", lambda params: params["value"]["kind"] == "report")
        workers = psutil.Process(client.process.pid).children(recursive=True)
        if is_polite:
            client.request("shutdown", None)
            client.notify("exit", None)
        else:
            client.process.stdin.close()
        assert client.process.wait(30) == 0
        _, alive = psutil.wait_procs(workers, timeout=5)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
