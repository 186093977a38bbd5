"""What the editor shows while the text is being changed."""

import re

import pytest

from tests.kernels import MATMUL, SCALE
from warpwise.engine.fingerprints import fingerprinted_outline
from warpwise.engine.requests import Request
from warpwise.gpu.catalogue import device_named

WARNING = 2
TWO = """#define BLOCK 256
int limit = 4096;
__device__ float twice(float x) { return 2 * x; }
// warpwise: n=64
template <typename T> __global__ void first(T* x, int n) { if (threadIdx.x < n) x[threadIdx.x] = twice(x[0]); }
__global__ void second(float* x, int n) { if (threadIdx.x < n) x[threadIdx.x] = 1; }
int blocks(int n) { return (n + 63) / 64; }
void run_first(float* x, int n) { first<<<1, BLOCK>>>(x, n); }
void run_second(float* x, int n) { second<<<blocks(n), 64>>>(x, n); }
void caller(float* x) { run_second(x, 1000); }
void unrelated() { int y = 7; }
"""


def fingerprints(text):
    kernels = fingerprinted_outline(Request("typed.cu", text, device_named("h200"))).kernels
    return {kernel.name: kernel.fingerprint for kernel in kernels}


@pytest.mark.parametrize(
    ("old", "new", "touched"),
    [
        ("#define", "\n\n#define", []),
        ("y = 7;", "y = 8;\n", []),
        ("2 * x", "3 * x", ["first"]),
        ("n=64", "n=32", ["first"]),
        ("twice(x[0]);", "twice(x[0]) + ;\n", ["first"]),
        ("twice(x[0]);", "twice(x[0];", ["first"]),
        ("] = 1;", "] = 2;", ["second"]),
        ("n + 63", "n + 64", ["second"]),
        ("1000", "2000", ["second"]),
        ("int y = 7;", "run_second(0, 7);", ["second"]),
        ("int y = 7;", "limit = 7;", ["first", "second"]),
        ("BLOCK 256", "BLOCK 128", ["first", "second"]),
        ("] = 1;", "] = 1;\n#undef BLOCK\n", ["first", "second"]),
    ],
)
def test_an_edit_changes_the_fingerprints_of_the_kernels_that_it_may_bear_on(old, new, touched):
    before, after = fingerprints(TWO), fingerprints(TWO.replace(old, new))
    assert [name for name in before if before[name] != after.get(name)] == touched


def test_a_kernel_that_only_moved_is_shown_as_if_it_had_been_worked_out_again(client, tmp_path):
    def shown(uri):
        costs = [(each["range"], each["message"]) for each in client.published(uri)]
        return client.hints(uri), client.hover(uri, "void matmul"), costs

    moved = SCALE.replace("2.0f;", "2.0f;\n\n\n") + MATMUL.replace("\nvoid multiply", "\n\n\nvoid multiply")
    uri = client.open(tmp_path / "a.cu", SCALE + MATMUL)
    before = shown(uri)
    client.change(uri, moved)
    after = shown(uri)
    client.close(uri)
    assert before != after == shown(client.open(tmp_path / "b.cu", moved))


@pytest.mark.parametrize(("old", "new"), [("2.0f;", "2.0f +"), ("2.0f;\n}", "2.0f; {\n}")])
def test_broken_code_keeps_its_last_hint_as_stale_and_gets_no_compile_error(client, tmp_path, old, new):
    uri = client.open(tmp_path / "a.cu", SCALE)
    (good,) = client.hints(uri)
    client.change(uri, "// one\n// two\n" + SCALE.replace(old, new))
    (stale,) = client.hints(uri)
    assert (stale["label"], stale["position"]) == (good["label"] + " (stale)", good["position"] | {"line": 2})
    assert [lens["title"].endswith("(stale)") for lens in client.lenses(uri)] == [True]
    assert client.published(uri) == []
    client.change(uri, SCALE)
    assert client.hints(uri) == [good]
    client.change(uri, "int main() {}\n")
    assert client.hints(uri) == []


def test_a_file_that_does_not_compile_when_it_is_opened_gets_the_reason_and_the_remedy(client, tmp_path):
    (diagnostic,) = client.published(client.open(tmp_path / "a.cu", SCALE.replace("2.0f", "FACTOR")))
    assert re.fullmatch(r'No forecast: .*"FACTOR" is undefined; .*-D.*', diagnostic["message"])


def test_set_workload_writes_the_guesses_and_then_updates_its_comment(client, tmp_path):
    text = MATMUL.replace("rows=1024 cols=1024 inner=1024", "rows=96  // a batch").replace("\n", "\r\n")
    uri = client.open(tmp_path / "a.cu", text)
    (guessed,) = client.hints(uri)
    (action,) = (each for each in client.actions(uri) if each["title"] == "Set workload…")
    client.execute(action["command"]).result()
    assert re.sub(r"rows=96( (cols|inner)=\d+){2}", "rows=96", client.texts[uri]) == text != client.texts[uri]
    (stated,) = client.hints(uri)
    assert "assumed" in guessed["tooltip"] and stated["tooltip"] == guessed["tooltip"].replace(" (assumed)", "")
    client.run("setWorkload", uri)
    client.message("already states")

    client.change(uri, text.replace("rows=96", "rows="))
    (mistake,) = client.published(uri)
    assert (mistake["severity"], mistake["range"]["start"]["line"]) == (WARNING, client.line_of(uri, "warpwise:"))
