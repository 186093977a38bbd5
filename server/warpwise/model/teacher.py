"""Asking a larger model for one step of its own choosing, and for that step's name."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from warpwise.model.answer import AnswerError, ModelRewrite, parse_answer
from warpwise.model.protocol import LanguageModel, Message
from warpwise.model.requests import RULES, Chat, Task, grammar_named, listed, rewrite_grammar, room_for

_TEACHER = f"""\
You are an expert in CUDA performance. You make a kernel faster one step at a time, with one technique in each step.
- Begin with the line "technique: " and its name in snake_case, and the line "why: " and one sentence.
{RULES}"""
_NAMER = "You are an expert in CUDA performance. Answer with one name from the list and nothing else."
_NONE = "none_of_these"
_HEADING_TOKENS = 200
_NAME_TOKENS = 64
_LONGEST_NAME, _LONGEST_REASON = 40, 400


@dataclass(frozen=True)
class TeachersStep:
    technique: str
    why: str
    rewrite: ModelRewrite


def step_chat(task: Task, known: Sequence[str], tried: Sequence[str]) -> Chat:
    """`known` are the graph's techniques. `tried` are those that came to nothing on this kernel."""
    system = f"{_TEACHER}\nUse one of these names if it fits: {', '.join(known)}."
    order = f"{task}{listed('Tried without gain', tried)}Take the step that will speed this kernel up the most."
    grammar = grammar_named("teach") + rewrite_grammar(task).replace("root ::=", "rewrite ::=", 1)
    return Chat((Message("system", system), Message("user", order)), grammar, room_for(task) + _HEADING_TOKENS)


def parse_step(answer: str) -> TeachersStep:
    lines = (line.partition(":") for line in answer.partition("```")[0].splitlines())
    heading = {key.strip(" *#").lower(): value.strip(" *") for key, _, value in lines}
    name = "_".join(re.findall("[a-z0-9]+", heading.get("technique", "").lower()))[:_LONGEST_NAME].strip("_")
    if not name:
        raise AnswerError('the answer does not begin with "technique: " and a name')
    return TeachersStep(name, heading.get("why", "")[:_LONGEST_REASON], parse_answer(answer))


def same_technique(
    model: LanguageModel, step: TeachersStep, known: Sequence[str], seed: int, limit_s: float
) -> str | None:
    """The known technique that the model takes its step for, if any."""
    options = [*known, _NONE]
    question = f"{listed('Techniques', options)}Which of these is the same as {step.technique}? {step.why}"
    grammar = f"{grammar_named('technique')}technique ::= {' | '.join(map(json.dumps, options))}\n"
    answer = model.complete(
        [Message("system", _NAMER), Message("user", question)], grammar, _NAME_TOKENS, seed, limit_s
    )
    return answer.strip() if answer.strip() in known else None
