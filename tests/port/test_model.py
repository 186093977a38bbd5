"""The model's part, with scripted answers in its place."""

import pytest

from warpwise.engine.offers import SearchOptions
from warpwise.engine.porting import Porting
from warpwise.engine.requests import Request
from warpwise.gpu.catalogue import device_named
from warpwise.port.declining import DeclinedError

FIND = """\
int find(const int *a, int n) {
    for (int i = 0; i < n; i++)
        if (a[i] > 90) return i;
    return n;
}
"""
RIGHT = """```cuda
static __global__ void start(int* result, int n) { result[0] = n; }
static __global__ void look(const int* a, int n, int* result) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n && a[i] > 90) atomicMin(result, i);
}
cudaError_t find_launch(const int* a, int n, int* result, cudaStream_t stream) {
    start<<<1, 1, 0, stream>>>(result, n);
    if (n > 0) look<<<(n + 255) / 256, 256, 0, stream>>>(a, n, result);
    return cudaGetLastError();
}
```"""
WRONG = RIGHT.replace("a[i] > 90", "a[i] >= 80")
MEDDLING = RIGHT.replace("    return cuda", '    system("true");\n    return cuda')


class Scripted:
    def __init__(self, *answers):
        self.answers, self.questions = list(answers), []

    def complete(self, messages, grammar, max_tokens, seed, limit_s):
        self.questions.append(messages[-1].content)
        return self.answers.pop(0)


def ported(text, model):
    options = SearchOptions(budget_s=600, max_candidates=0)
    request = Request("a.cu", text, device_named("h200"), settings={"n": 100_000})
    return Porting(request, "find", None, options, None, lambda _: None, lambda: (model, [])).run()


def test_an_answer_is_sent_back_until_it_passes_verification():
    model = Scripted(MEDDLING, WRONG, RIGHT)
    port = ported(FIND, model)
    assert port.model_calls == 3 and "a[i] > 90) atomicMin" in port.text and "check_cuda(find_launch(" in port.text
    assert "may not call system" in model.questions[1] and "where the original gives" in model.questions[2]


def test_no_answer_is_offered_unverified():
    with pytest.raises(DeclinedError, match=r"a\.cu:3: .*returns from inside a loop.*The model found no port either"):
        ported(FIND, Scripted(MEDDLING, "no", "no"))


def test_the_model_is_not_asked_about_output():
    model = Scripted()
    with pytest.raises(DeclinedError, match="input or output"):
        ported(FIND.replace("return i;", 'printf("!");'), model)
    assert model.questions == []
