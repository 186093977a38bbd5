"""Kernels whose code, launches and sizes lie in several files."""

import pytest

from tests.kernels import MATMUL_FILES, SCALE, TECHNIQUE
from tests.lsp.client import TIMEOUT_S, Client
from warpwise.engine.offers import FileEdit
from warpwise.lsp.files import Files
from warpwise.project.summaries import QUICK_BYTES

KERNEL, LAUNCH = SCALE.split("void run")[0], "void run" + SCALE.split("void run")[1]


def toml_diagnostics(client, path, count):
    def is_wanted(params):
        return params["uri"] == path.as_uri() and len(params["diagnostics"]) == count

    return client.wait_for("textDocument/publishDiagnostics", is_wanted)["diagnostics"]


def test_an_unsaved_header_wins_over_the_disk_until_it_is_closed(client, tmp_path):
    (tmp_path / "block.h").write_text("#define BLOCK 256\n")
    uri = client.open(tmp_path / "a.cu", '#include "block.h"\n' + SCALE.replace("256>>>", "BLOCK>>>"))
    header = client.open(tmp_path / "block.h")
    assert "block 256" in client.hover(uri)
    client.change(header, "#define BLOCK 512\n")
    assert "block 512" in client.hover(uri)
    client.close(header)
    assert "block 256" in client.hover(uri)


def test_a_launch_in_another_file_is_named_with_its_file_and_follows_its_buffer(client, tmp_path):
    (tmp_path / "scale.cuh").write_text(KERNEL)
    (tmp_path / "main.cu").write_text('#include "scale.cuh"\n' + LAUNCH)
    uri, main = client.open(tmp_path / "scale.cuh"), client.open(tmp_path / "main.cu")
    assert "Launch in main.cu:2: grid" in client.hover(uri)
    client.change(main, '#include "scale.cuh"\n\n' + LAUNCH.replace("256>>>", "512>>>"))
    assert "main.cu:3" in client.hover(uri) and "block 512" in client.hover(uri)


def test_a_large_workspace_gets_a_hint_first_and_its_other_launches_once_it_is_indexed(client, tmp_path):
    (tmp_path / "data.h").write_text("// " + "x" * QUICK_BYTES)
    (tmp_path / "a.cu").write_text(SCALE)
    (tmp_path / "b.cu").write_text(
        "__global__ void scale(float*, int);\nvoid b(float* x) { scale<<<1, 32>>>(x, 9); }\n"
    )
    uri = client.open(tmp_path / "a.cu")
    assert "b.cu" not in client.hover(uri)
    client.wait_until(lambda: "scale in b.cu:2 (grid 1, block 32)" in client.hover(uri))


def test_a_code_action_picks_the_launch_that_the_hint_and_the_lens_show(client, tmp_path):
    text = SCALE + "void few(float* x) { scale<<<1, 32>>>(x, 32); }\n"
    uri = client.open(tmp_path / "a.cu", text)
    (longest,) = client.hints(uri)
    (action,) = (each for each in client.actions(uri) if each["title"].startswith("Show the time of scale on line 6"))
    client.execute(action["command"]).result(TIMEOUT_S)
    client.change(uri, "\n" + text)
    (picked,) = client.hints(uri)
    assert picked["label"] != longest["label"] and client.lenses(uri)[0]["title"].startswith(picked["label"])
    assert "Launch on line 7: grid 1, block 32" in client.hover(uri)
    client.run("selectLaunch", uri)
    assert client.hints(uri)[0]["label"] == longest["label"]
    client.run("selectLaunch", uri, launch=3)
    client.message("has no launch 3")


def test_a_mistake_in_the_project_file_is_on_its_line_whether_it_is_open_or_not(client, tmp_path):
    path = tmp_path / "warpwise.toml"
    path.write_text("[[kernels]]\nkernel = 'scale'\ntolerance = 'tight'\n")
    client.open(tmp_path / "a.cu", SCALE)
    (closed,) = toml_diagnostics(client, path, 1)
    assert closed["range"]["start"]["line"] == 2 and "tolerance" in closed["message"]
    client.received.clear()
    uri = client.open(path, "\n" + path.read_text())
    assert toml_diagnostics(client, path, 1)[0]["range"]["start"]["line"] == 3
    client.change(uri, "[[kernels]]\nkernel = 'scale'\n")
    toml_diagnostics(client, path, 0)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("\ndefines = ['A B']", 1, "NAME=VALUE"),
        ("\ninclude_dir = ['include']", 1, "include_dirs"),
        ("[[kernels]]\nkernel = 'scale'\n" * 2, 3, "already has a table, on line 1"),
        ("kernel = 'scale'\nsizes = [{ n = 8 }, { n = 2.5 }]", 1, "n=2.5 does not fit"),
        ("kernel = 'scale'\nsizes = [{ n = 0 }]", 1, "grid.x is 0"),
    ],
)
def test_what_the_project_file_cannot_mean_is_marked_in_it(client, tmp_path, text, line, words):
    path = tmp_path / "warpwise.toml"
    path.write_text(text)
    client.open(tmp_path / "a.cu", SCALE)
    (found,) = toml_diagnostics(client, path, 1)
    assert found["range"]["start"]["line"] == line and words in found["message"]


@pytest.mark.parametrize(
    ("source", "said", "words"),
    [
        (SCALE, "n=2.5", "does not fit"),
        (SCALE, "n=(1 << 32) + 512", "does not fit"),
        (SCALE, "n=0", "grid.x is 0"),
        (SCALE, "n=8 n=4096", "n is given twice"),
        (KERNEL, "n=4096 grid=2 block=2048", "block.x is 2048"),
    ],
)
def test_a_value_that_the_launch_cannot_take_is_marked_on_its_comment(client, tmp_path, source, said, words):
    uri = client.open(tmp_path / "a.cu", source.replace("__global__", f"// warpwise: {said}\n__global__"))
    (found,) = client.published(uri)
    assert found["range"]["start"]["line"] == client.line_of(uri, "warpwise:") and words in found["message"]


def test_set_workload_writes_values_that_fit_their_types(client, tmp_path):
    uri = client.open(tmp_path / "a.cu", KERNEL.replace("int n", "int n, short count").replace("2.0f", "count"))
    client.run("setWorkload", uri)
    assert "count=16384" in client.texts[uri] and "stale" not in client.hints(uri)[0]["label"]


@pytest.mark.parametrize(("old", "new"), [("(x, n);", "(x, n"), (">>>", ">>"), ("1 << 27;", ";")])
def test_a_half_typed_launch_leaves_the_hints_stale_in_both_files(client, tmp_path, old, new):
    host = '#include "k.cuh"\nvoid run(float* x) {\n  int n = 1 << 27;\n  scale<<<n / 256, 256>>>(x, n);\n}\n'
    (tmp_path / "k.cuh").write_text(KERNEL)
    (tmp_path / "m.cu").write_text(host)
    uris = client.open(tmp_path / "k.cuh"), client.open(tmp_path / "m.cu")
    good = [client.hints(uri)[0]["label"] for uri in uris]
    client.change(uris[1], host.replace(old, new))
    assert [client.hints(uri)[0]["label"] for uri in uris] == [f"{label} (stale)" for label in good]
    assert client.published(uris[1]) == []
    client.change(uris[1], host.replace("scale<<<", "// scale<<<"))
    assert client.hints(uris[1]) == [] and "stale" not in client.hints(uris[0])[0]["label"]


def test_an_edit_across_files_is_one_edit_and_so_is_its_revert(emulated_gpu, tmp_path):
    texts = {name: text.replace("cols=1024 inner=1024", "cols=512 inner=64") for name, text in MATMUL_FILES.items()}
    for name, text in texts.items():
        (tmp_path / name).write_text("\ufeff" + text)
    emulated_gpu.script(emulate=False, rules=[{"grid": [32, 16, 1], "us": 400}])
    with Client({"driver": emulated_gpu.driver}) as client:
        client.before_edit = lambda: emulated_gpu.script(emulate=False)
        uri, closed = client.open(tmp_path / "matmul.cuh", texts["matmul.cuh"]), (tmp_path / "main.cu").as_uri()
        client.optimize(uri, TECHNIQUE).result(TIMEOUT_S)
        assert "It changes matmul.cuh, main.cu." in client.all("window/showMessageRequest")[0]["message"]
        client.wait_for("workspace/applyEdit", lambda params: params["label"] == "Revert matmul")
    versions = [
        {change["textDocument"]["uri"]: change["textDocument"]["version"] for change in each["edit"]["documentChanges"]}
        for each in client.all("workspace/applyEdit")
    ]
    assert versions == [{uri: 1, closed: None}, {uri: 2, closed: 2}]
    assert client.texts == {uri: texts["matmul.cuh"], closed: texts["main.cu"]}


def test_a_closed_file_is_edited_only_if_it_is_unchanged_and_the_editor_can_keep_its_bytes(tmp_path):
    path = tmp_path / "a.cu"

    def obstacle(on_disk, before):
        path.write_bytes(on_disk)
        return Files(None, {}).obstacle([FileEdit(str(path), before, "after\n")])

    assert obstacle(b"\xef\xbb\xbfint a;\r\n", "\ufeffint a;\r\n") is None
    assert obstacle(b"int b;\n", "int a;\n") == "a.cu has changed meanwhile"
    assert "not UTF-8" in obstacle(b"// \xe9\n", "// \udce9\n")
