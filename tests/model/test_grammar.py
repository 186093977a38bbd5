"""What the grammars let through, by llama.cpp's own reading of them."""

import json
import re
import subprocess
import sys

from warpwise.model.answer import LaunchFormula, format_answer
from warpwise.model.requests import Task, grammar_named, rewrite_grammar
from warpwise.model.teacher import step_chat
from warpwise.search.storage import default_graph

LAUNCH = LaunchFormula(("(n + 31) / 32", "1", "1"), ("32", "1", "1"), "0")
KERNEL = "__global__ void zero(float* x, int n) {\n    x[0] = 0;\n}"
CHECKER = """
import ctypes, json, sys
import llama_cpp as llama
model = llama.Llama(sys.argv[1], vocab_only=True, verbose=False)

def allows(grammar, text):
    sampler = llama.llama_sampler_init_grammar(model._model.vocab, grammar.encode(), b"root")
    for token in [*model.tokenize(text.encode(), add_bos=False), model.token_eos()]:
        offered = (llama.llama_token_data * 1)(llama.llama_token_data(token, 0, 0))
        llama.llama_sampler_apply(sampler, ctypes.byref(llama.llama_token_data_array(offered, 1, -1, False)))
        if offered[0].logit < 0:
            return False
        llama.llama_sampler_accept(sampler, token)
    return True

print(json.dumps([allows(*each) for each in json.load(sys.stdin)]))
"""


def allowed(model, cases):
    command = [sys.executable, "-c", CHECKER, model]
    return json.loads(subprocess.run(command, input=json.dumps(cases), stdout=subprocess.PIPE, text=True).stdout)


def test_one_kernel_of_the_right_name_passes(small_model):
    task = Task("zero", KERNEL, LAUNCH)
    codes = {
        KERNEL: True,
        "__global__ void zero(float* x, int n) { x[0] = 0; }": True,
        f"__device__ int one() {{\n    return 1;\n}}\n\nstatic {KERNEL}": True,
        KERNEL.replace("void ", "void __launch_bounds__(128, 2) "): True,
        KERNEL.replace("zero", "zero_fast"): False,
        f"{KERNEL}\n{KERNEL}": False,
        f"{KERNEL}\nvoid run() {{}}": False,
        "int main() {}": False,
    }
    cases = [(rewrite_grammar(task), format_answer(code, LAUNCH)) for code in codes]
    cases.append((step_chat(task, [], []).grammar, f"technique: new_idea\nwhy: So.\n{format_answer(KERNEL, LAUNCH)}"))
    assert allowed(small_model, cases) == [*codes.values(), True]


def test_the_worked_examples_are_answers_that_it_allows(small_model):
    answers = [each.example.after for each in default_graph().lessons if each.example]
    names = [re.search(r"__global__\s.*?\b(?!__launch)(\w+)\s*\(", each, re.DOTALL)[1] for each in answers]
    cases = [(rewrite_grammar(Task(name, "", LAUNCH)), each) for name, each in zip(names, answers, strict=True)]
    assert [each for each, passes in zip(answers, allowed(small_model, cases), strict=True) if not passes] == []


def test_a_port_is_its_kernels_and_the_launcher_that_was_asked_for(small_model):
    head = "cudaError_t zero_launch(float* x, int n, cudaStream_t stream)"
    grammar = f"{grammar_named('port')}launcher-head ::= {json.dumps(head)}\n"
    launcher = f"{head} {{\n    zero<<<1, 1, 0, stream>>>(x, n);\n    return cudaGetLastError();\n}}"
    codes = (f"{KERNEL}\n\n{launcher}", launcher, f"#include <x>\n{KERNEL}\n{launcher}")
    assert allowed(small_model, [(grammar, f"```cuda\n{each}\n```") for each in codes]) == [True, False, False]
