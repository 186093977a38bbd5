import subprocess
import sys
from math import inf

import pytest

from warpwise.domain.errors import InputError, UnavailableError, WorkerError
from warpwise.model import local
from warpwise.model.answer import AnswerError, LaunchFormula, WorkedExample, format_answer
from warpwise.model.local import LocalModel
from warpwise.model.protocol import Message
from warpwise.model.requests import choose_technique, write_rewrite

KERNEL = "__global__ void zero(float* x, int n) {\n    x[blockIdx.x * blockDim.x + threadIdx.x] = 0;\n}"
HELLO = [Message("user", "Say something.")]
WORDS = "root ::= [a-z ]{30}"


@pytest.fixture(scope="module")
def model(small_model):
    with LocalModel(small_model) as model:
        yield model


def test_a_choice_is_held_to_the_options(model):
    options = ["shared_tiling", "unroll_loop"]
    latin_1_comment = b"// caf\xe9\n".decode(errors="surrogateescape")
    assert choose_technique(model, latin_1_comment + KERNEL, ["limited by DRAM"], options, 0, inf) in options
    assert "llama_cpp" not in sys.modules


def test_a_rewrite_comes_in_the_form_of_the_example(model):
    old, new = (LaunchFormula((f"n / {width}", "1", "1"), (str(width), "1", "1"), "0") for width in (32, 256))
    shown = KERNEL.replace("zero", "clear")
    example = WorkedExample("Blocks are too small.", format_answer(shown, old), format_answer(shown, new))
    rewrite = write_rewrite(model, KERNEL, old, [], "tune_block", example, 0, 300)
    assert "__global__ void" in rewrite.definition
    assert rewrite.block[0].isdigit()


def test_a_seed_repeats(model):
    first, again = (model.complete(HELLO, WORDS, 40, -1, 300) for _ in range(2))
    assert first == again
    assert len(first) == 30


def test_an_answer_cut_short_is_a_failure(model):
    with pytest.raises(AnswerError, match="not finished after 2 tokens"):
        model.complete(HELLO, 'root ::= "a b c d e f g h"', 2, 0, 300)


@pytest.mark.parametrize(("words", "max_tokens"), [(9000, 10), (10, 9000)])
def test_what_does_not_fit_the_context_is_refused(model, words, max_tokens):
    with pytest.raises(AnswerError, match=r"too long .* holds 8192"):
        model.complete([Message("user", "word " * words)], WORDS, max_tokens, 0, 300)


def test_it_recovers_from_the_time_limit_and_from_a_crash(model):
    with pytest.raises(AnswerError, match="did not finish"):
        model.complete(HELLO, "root ::= [a-z]{1500}", 2000, 0, 0.01)
    # llama-cpp-python does not check that a grammar parsed, and crashes on one that did not.
    with pytest.raises(WorkerError, match=r"llama\.cpp stopped"):
        model.complete(HELLO, "root ::= undefined", 5, 0, 300)
    assert model.complete(HELLO, 'root ::= "yes"', 5, 0, 300) == "yes"


def test_a_truncated_model_is_named(small_model, tmp_path, capfd):
    path = tmp_path / "half.gguf"
    with small_model.open("rb") as whole:
        path.write_bytes(whole.read(5_000_000))
    with LocalModel(path) as model, pytest.raises(InputError, match=r"half\.gguf: .*damaged"):
        model.complete(HELLO, WORDS, 40, 0, 300)
    assert "Traceback" not in capfd.readouterr().err


def test_a_file_that_is_no_model_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match="cannot read the model"):
        LocalModel(tmp_path / "missing.gguf")
    (tmp_path / "page.gguf").write_text("<html>")
    with pytest.raises(InputError, match="not a GGUF"):
        LocalModel(tmp_path / "page.gguf")


def test_a_missing_extra_gives_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(local, "find_spec", lambda name: None)
    (tmp_path / "model.gguf").write_bytes(b"GGUF")
    with pytest.raises(UnavailableError, match=r'pip install "\.\[model\]"'):
        LocalModel(tmp_path / "model.gguf")


def test_importing_loads_nothing_heavy():
    modules = "warpwise.model.local, warpwise.model.download, warpwise.model.requests, warpwise.search.problem"
    program = f"import sys, {modules}, warpwise.gpu.local; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"llama_cpp", "huggingface_hub", "networkx", "cuda", "numpy"} & set(loaded)
