"""Asking the model for a rewrite, and for its repair."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from warpwise.model.answer import LaunchFormula, WorkedExample, format_answer
from warpwise.model.protocol import LanguageModel, Message

_ROOM_TO_GROW_TOKENS = 1024
# CUDA source takes three or more characters a token.
_CHARACTERS_PER_TOKEN = 2
_LONGEST_PROBLEM = 600

RULES = """\
- The new kernel keeps the name and the parameters, and computes the same results for every size, also sizes that are \
not a multiple of the block or tile.
- Write the whole kernel. Put any new constants and __device__ helpers before it, under names that are not in use. \
Do not repeat those that exist. Write no host code.
- After the code give the launch in the three lines that you were shown: the grid, the block and the dynamic shared \
bytes, as C expressions over the kernel's parameters and constants."""
_WRITER = f"You are an expert in CUDA performance. You make one kernel faster.\n{RULES}"


@dataclass(frozen=True)
class Task:
    """A kernel as the model is shown it."""

    name: str
    code: str
    """The kernel, after the constants and helpers that it uses."""
    launch: LaunchFormula
    findings: tuple[str, ...] = ()

    def __str__(self) -> str:
        shown = format_answer(self.code.replace("\r\n", "\n"), self.launch)
        return f"{shown}\n\n{listed('Findings', self.findings)}"


@dataclass(frozen=True)
class Chat:
    """A request for code. Each repair adds to it, so that the model need not read the rest again."""

    messages: tuple[Message, ...]
    grammar: str
    max_tokens: int
    refused: tuple[str, ...] = ()
    """The answers that were sent back."""

    def answer(self, model: LanguageModel, seed: int, limit_s: float) -> str:
        return model.complete(self.messages, self.grammar, self.max_tokens, seed, limit_s)

    def repairing(self, answer: str, problem: str) -> "Chat":
        complaint = f"That is wrong: {problem[:_LONGEST_PROBLEM].rstrip('.')}.\nMend it, and answer in full again."
        turns = (Message("assistant", answer), Message("user", complaint))
        return Chat((*self.messages, *turns), self.grammar, self.max_tokens, (*self.refused, answer))


def rewrite_chat(task: Task, technique: str | None, example: WorkedExample | None) -> Chat:
    """With no technique, the model is left to find its own."""
    order = f"Rewrite this kernel with the technique {technique}." if technique else "Make this kernel faster."
    messages = [Message("system", _WRITER)]
    if example:
        # As an earlier turn of the chat, the example shows the answer's form as well as the technique.
        shown = f"{example.before}\n\n{listed('Findings', [example.why])}{order}"
        messages += [Message("user", shown), Message("assistant", example.after)]
    return Chat((*messages, Message("user", f"{task}{order}")), rewrite_grammar(task), room_for(task))


def rewrite_grammar(task: Task) -> str:
    return f"{grammar_named('rewrite')}kernel-name ::= {json.dumps(task.name)}\n"


def room_for(task: Task) -> int:
    return _ROOM_TO_GROW_TOKENS + len(task.code) // _CHARACTERS_PER_TOKEN


def listed(title: str, items: Sequence[str]) -> str:
    return "".join([f"{title}:\n", *(f"- {item}\n" for item in items)]) if items else ""


def grammar_named(name: str) -> str:
    return (files("warpwise.model") / "grammars" / f"{name}.gbnf").read_text(encoding="utf-8")
