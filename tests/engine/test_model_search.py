"""The search with a model: scripted ones for what is offered, and real llama.cpp for the plumbing."""

import signal
import subprocess
import sys
from functools import partial
from math import inf

import psutil
import pytest

from tests.cli.command import warpwise
from warpwise.domain.errors import WorkerError
from warpwise.engine import assessing, optimization, problem
from warpwise.engine.consulting import Allowance, Consultant
from warpwise.engine.editions import Edition
from warpwise.engine.judging import Judge
from warpwise.engine.lineage import Step, Variant
from warpwise.engine.offers import SearchOptions
from warpwise.engine.optimization import optimize_with
from warpwise.engine.requests import Request
from warpwise.forecast.tuned import Tuning, save_tuning
from warpwise.gpu.catalogue import device_named
from warpwise.model.answer import LaunchFormula, format_answer
from warpwise.model.catalogue import MODELS
from warpwise.rewrites.registry import TECHNIQUES
from warpwise.search.problem import Move

ROW_SUMS = """// warpwise: rows=4096 cols=4096
__global__ void row_sums(const float* x, float* sums, int rows, int cols) {
    int row = blockIdx.x * 128 + threadIdx.x;
    if (row >= rows) return;
    float sum = 0.0f;
    for (int c = 0; c < cols; ++c) sum += x[row * cols + c];
    sums[row] = sum;
}

void run(const float* x, float* sums, int height, int width, cudaStream_t stream) {
    row_sums<<<(height + 127) / 128, 128, 0, stream>>>(x, sums, height, width);
}
"""
WARP_PER_ROW = """__global__ void row_sums(const float* x, float* sums, int rows, int cols) {
    int row = blockIdx.x * 4 + threadIdx.x / 32;
    int lane = threadIdx.x % 32;
    if (row >= rows) return;
    float sum = 0.0f;
    for (int c = lane; c < cols; c += 32) sum += x[row * cols + c];
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(0xffffffff, sum, step);
    if (lane == 0) sums[row] = sum;
}"""
RIGHT = format_answer(WARP_PER_ROW, LaunchFormula(("(rows + 3) / 4", "1", "1"), ("128", "1", "1"), "0"))
WRONG = {
    "dropped tail": RIGHT.replace("c < cols;", "c < cols / 32 * 32;"),
    "grid rounded down": RIGHT.replace("(rows + 3) / 4", "rows / 4"),
    "short shuffle": RIGHT.replace("step = 16", "step = 8"),
    "race": RIGHT.replace("if (lane == 0) sums", "sums"),
    "no guard": RIGHT.replace("if (row >= rows) return;", ""),
    "square only": RIGHT.replace("row * cols", "row * rows"),
    "does nothing": RIGHT.replace("row >= rows", "rows > 0"),
    "never ends": RIGHT.replace("c += 32", "c += 0"),
    "does not compile": RIGHT.replace("float sum", "flaot sum"),
    "renamed": RIGHT.replace("row_sums", "row_sums_fast"),
    "host code": RIGHT.replace("__global__", 'static int planted = puts("");\n__global__'),
    "fast intrinsic": RIGHT.replace("sums[row] = sum", "sums[row] = __fdividef(sum, 1.0f)"),
    "prose": "I cannot help with that.",
}

# Far from the device's limit, and no mechanical rewrite takes a `goto`.
COUNT = """__global__ void count(volatile int* x) { int i = 0; again: *x += i; if (++i < 999) goto again; }
void run(int* x) { count<<<1, 1>>>(x); }
"""


class ScriptedModel:
    identity = "scripted"

    def __init__(self, *answers):
        self.answers = list(answers)
        self.prompts = []
        self.questions = []

    def logits(self, messages, labels, limit_s, adapter=None):
        self.questions.append(messages[-1].content)
        return [-3.0 * at for at in range(len(labels))]

    def stop(self):
        pass

    def complete(self, messages, grammar, max_tokens, seed, limit_s):
        self.prompts.append(messages)
        if not self.answers:
            raise WorkerError("the script is over")
        return self.answers.pop(0)


@pytest.fixture
def only_the_model(monkeypatch):
    monkeypatch.setattr(problem, "TECHNIQUES", {})
    monkeypatch.setattr(optimization, "worker_count", lambda: 1)


def optimized_by(model, text=ROW_SUMS, **options):
    request = Request("rows.cu", text, device_named("h200"))
    return optimize_with(model, request, 0, SearchOptions(budget_s=600, **options), None, lambda _: None)


def test_a_right_answer_is_offered_with_its_launch(only_the_model):
    model = ScriptedModel(WRONG["dropped tail"], RIGHT)
    result = optimized_by(model)
    assert "__shfl_down_sync" in result.offer.text and "c < cols;" in result.offer.text
    assert "(height + 3) / 4" in result.offer.text and ", 0, stream>>>(x, sums, height, width);" in result.offer.text
    assert result.offer.speedup.low > 1.1 and result.offer.numerics == "reordered"
    assert result.model_calls > len(model.prompts) >= 2
    _system, example, answer, task = model.prompts[0]
    assert "__global__" in example.content and "__global__" in answer.content and "row_sums" in task.content


def test_a_wrong_answer_is_never_offered(only_the_model):
    model = ScriptedModel(*WRONG.values())
    result = optimized_by(model)
    assert model.answers == []
    assert result.offer is None and result.candidates == len(WRONG)
    assert result.notes[-1] == "The search went on without the model: the script is over"


def test_a_compilers_error_and_a_counterexample_go_back_twice_at_most(only_the_model):
    model = ScriptedModel(*(WRONG[name] for name in ("does not compile", "short shuffle", "no guard", "prose")))
    optimized_by(model)
    first, second, third, fresh, _ = model.prompts
    assert second[: len(first)] == first and third[: len(second)] == second and len(fresh) == len(first)
    assert "does not compile" in second[-1].content and "`flaot sum = 0.0f;`" in second[-1].content
    assert "where the original gives" in third[-1].content


def test_model_steps_and_mechanical_steps_mix_in_one_path(monkeypatch):
    monkeypatch.setattr(problem, "TECHNIQUES", {"tune_block": TECHNIQUES["tune_block"]})
    head = "__global__ void twice(float* x, int n) {\n    int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
    jumping = f"{head}    if (i >= n) goto end;\n    x[i] = x[i] / 0.5f;\nend:;\n}}\n"
    launcher = "void run(float* x, int n) { twice<<<(n + 31) / 32, 32>>>(x, n); }\n"
    plain = f"{head}    if (i < n) x[i] += x[i];\n}}"
    model = ScriptedModel(format_answer(plain, LaunchFormula(("(n + 15) / 16", "1", "1"), ("16", "1", "1"), "0")))
    offer = optimized_by(model, f"// warpwise: n=16777216\n{jumping}{launcher}").offer
    assert "goto" not in offer.text and [step.technique for step in offer.steps][1:] == ["tune_block"]


def test_the_guide_is_asked_about_a_mechanical_techniques_parameters(monkeypatch):
    monkeypatch.setattr(problem, "TECHNIQUES", {x: TECHNIQUES[x] for x in ("tune_block", "unroll_loop")})
    monkeypatch.setattr("warpwise.search.monte_carlo._TURNS_BEFORE_GUIDE", 0)
    model = ScriptedModel()
    result = optimized_by(model, max_candidates=1)
    techniques, parameters = model.questions
    assert "Which technique" in techniques and "sectors" in techniques and result.model_calls == 2
    assert "\nB. Changed the block to " in parameters or "\nB. Unrolled" in parameters


@pytest.mark.parametrize("weight", [0.0, 1.0])
def test_the_models_forecast_is_asked_for_only_if_it_has_weight_and_is_never_shown(only_the_model, weight):
    save_tuning(ScriptedModel.identity, Tuning(weight=weight, pairs=50))
    model = ScriptedModel(RIGHT)
    offer = optimized_by(model, max_candidates=1).offer
    assert sum(each.endswith("Speedup?") for each in model.questions) == weight
    assert offer.speedup.value == pytest.approx(offer.steps[0].gain) and offer.speedup.low > 1.1


def test_the_blend_moves_what_the_search_hopes_for():
    request = Request("rows.cu", ROW_SUMS, device_named("h200"))
    original = Variant(assessing.assess(Edition(request, 0), None))
    rewrite, assessment = assessing.attempt(original.edition, "warp_per_row", 0, original.screen)
    variant, shifts = Variant(assessment, Step(original, Move("warp_per_row"), 0, rewrite)), []
    for weight in (0.0, 0.5, 1.0):
        # The scripted model is sure that everything is far slower.
        judge = Judge(Consultant(ScriptedModel(), 0, inf), Tuning(weight=weight), Allowance(), lambda: None)
        judge.consider(variant)
        hoped = problem.KernelProblem(original, SearchOptions(), None, judge=judge).hoped_ratio(variant)
        shifts.append(hoped.value / variant.ratio.value)
    assert 1 == shifts[0] > shifts[1] >= shifts[2]


@pytest.mark.parametrize(("content", "cause"), [(b"<html>", "not a GGUF model"), (b"GGUF" + bytes(99), "damaged")])
def test_the_search_goes_on_without_a_corrupt_model(small_model, tmp_path, content, cause):
    (tmp_path / "a.cu").write_text(COUNT)
    (tmp_path / "m.gguf").write_bytes(content)
    done = warpwise("optimize", "a.cu", "--device", "h200", "--model", "m.gguf", "--json", cwd=tmp_path)
    assert done.status == 0 and cause in done.rows[0]["notes"][-1]


def interruptible(command, **options):
    """A job that a shell put in the background hands down a deaf ear for Ctrl-C."""
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=listen, **options)


def test_cancel_ends_the_models_process(small_model, tmp_path):
    (tmp_path / "a.cu").write_text(COUNT)
    command = [sys.executable, "-m", "warpwise", "optimize", "a.cu", "--model", small_model, "--progress"]
    with interruptible([*command, "--budget", "600"], cwd=tmp_path) as search:
        assert any("The model is writing" in line for line in search.stdout)
        workers = psutil.Process(search.pid).children(recursive=True)
        assert any("gguf" in each.path for worker in workers for each in worker.memory_maps())
        search.send_signal(signal.SIGINT)
        assert search.wait(30) == 130
    _, left = psutil.wait_procs(workers, timeout=3)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in left)


def test_a_downloaded_model_is_used_unless_it_is_turned_off(small_model, empty_home, tmp_path):
    (empty_home / "models").mkdir()
    MODELS[0].path.symlink_to(small_model)
    (tmp_path / "a.cu").write_text(COUNT)
    command = ("optimize", tmp_path / "a.cu", "--device", "h200", "--budget", 15, "--max-candidates", 1, "--json")
    (with_model,), (without,) = warpwise(*command).rows, warpwise(*command, "--no-model").rows
    assert with_model["model_calls"] > without["model_calls"] == 0
    assert not any("without the model" in note for note in with_model["notes"])
