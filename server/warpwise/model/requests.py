"""The two things that the search asks the model: which technique comes next, and the code for it."""

import json
from collections.abc import Sequence
from importlib.resources import files

from warpwise.model.answer import AnswerError, LaunchFormula, ModelRewrite, WorkedExample, format_answer, parse_answer
from warpwise.model.protocol import LanguageModel, Message

_CHOICE_TOKENS = 64
_ROOM_TO_GROW_TOKENS = 1024
# CUDA source takes three or more characters a token.
_CHARACTERS_PER_TOKEN = 2

_CHOOSER = "You are an expert in CUDA performance. Answer with the name of one technique and nothing else."
_WRITER = """\
You are an expert in CUDA performance. You apply one technique to one kernel.
- The new kernel keeps the name and the parameters, and computes the same results for every size, also sizes that are \
not a multiple of the block or tile.
- Write the whole kernel. Put any new constants and __device__ helpers before it, under names that are not in use. \
Do not repeat those that exist. Write no host code.
- After the code give the launch: the grid, the block and the dynamic shared bytes, as C expressions over the kernel's \
parameters and constants."""


def choose_technique(
    model: LanguageModel, kernel_text: str, findings: Sequence[str], options: Sequence[str], seed: int, limit_s: float
) -> str:
    """One of `options`, which are shown in the order given."""
    question = (
        f"```cuda\n{_plain(kernel_text).strip()}\n```\n{_listed('Profile', findings)}{_listed('Techniques', options)}"
        "Which technique will speed this kernel up the most?"
    )
    grammar = f"{_grammar('technique')}technique ::= {' | '.join(map(json.dumps, options))}\n"
    messages = [Message("system", _CHOOSER), Message("user", question)]
    choice = model.complete(messages, grammar, _CHOICE_TOKENS, seed, limit_s).strip()
    if choice not in options:
        raise AnswerError(f"the model chose '{choice}', which is not on offer")
    return choice


def write_rewrite(
    model: LanguageModel,
    kernel_text: str,
    launch: LaunchFormula,
    findings: Sequence[str],
    technique: str,
    example: WorkedExample | None,
    seed: int,
    limit_s: float,
) -> ModelRewrite:
    """`kernel_text` is the kernel after the constants and helpers that it uses. The answer is not checked here."""
    messages = [Message("system", _WRITER)]
    if example:
        # As an earlier turn of the chat, the example shows the answer's form as well as the technique.
        messages += [
            Message("user", _task(example.before, [example.why], technique)),
            Message("assistant", example.after),
        ]
    messages.append(Message("user", _task(format_answer(_plain(kernel_text), launch), findings, technique)))
    max_tokens = _ROOM_TO_GROW_TOKENS + len(kernel_text) // _CHARACTERS_PER_TOKEN
    return parse_answer(model.complete(messages, _grammar("rewrite"), max_tokens, seed, limit_s))


def _task(shown: str, findings: Sequence[str], technique: str) -> str:
    return f"{shown}\n\n{_listed('Findings', findings)}Rewrite this kernel with the technique {technique}."


def _listed(title: str, items: Sequence[str]) -> str:
    return "".join([f"{title}:\n", *(f"- {item}\n" for item in items)]) if items else ""


def _plain(kernel_text: str) -> str:
    return kernel_text.replace("\r\n", "\n")


def _grammar(name: str) -> str:
    return (files("warpwise.model") / "grammars" / f"{name}.gbnf").read_text(encoding="utf-8")
