from random import Random

import pytest

from tests.corpus import ROOT
from warpwise.model.answer import AnswerError, LaunchFormula, ModelRewrite, WorkedExample, format_answer, parse_answer
from warpwise.model.requests import choose_technique, write_rewrite

KERNEL = "__global__ void zero(float* x, int n) {\n    x[threadIdx.x] = 0;\n}"
LAUNCH = LaunchFormula(("min((n + 31) / 32, 64)", "1", "1"), ("32", "4", "1"), "n * sizeof(float)")
ANSWER = format_answer(KERNEL, LAUNCH)


class Scripted:
    def __init__(self, answer):
        self.answer = answer

    def complete(self, messages, grammar, max_tokens, seed, limit_s):
        self.messages, self.grammar = messages, grammar
        return self.answer


def test_the_example_is_an_earlier_turn_of_the_chat():
    model, example = Scripted(ANSWER), WorkedExample("lanes stride", "OLD", "NEW")
    rewrite = write_rewrite(model, KERNEL.replace("\n", "\r\n"), LAUNCH, ["slow"], "coalesce_access", example, 0, 1)
    assert rewrite == ModelRewrite(KERNEL, LAUNCH.grid, LAUNCH.block, LAUNCH.shared_bytes)
    _, shown, answered, asked = model.messages
    assert all(part in shown.content for part in ("OLD", "lanes stride", "coalesce_access"))
    assert (answered.role, answered.content) == ("assistant", "NEW")
    assert all(part in asked.content for part in (ANSWER, "slow", "coalesce_access"))


def test_a_choice_must_be_on_offer():
    assert choose_technique(Scripted("b"), KERNEL, [], ["a", "b"], 0, 1) == "b"
    with pytest.raises(AnswerError, match="not on offer"):
        choose_technique(Scripted("c"), KERNEL, [], ["a", "b"], 0, 1)


def test_missing_dimensions_are_one():
    assert parse_answer(ANSWER.replace("32, 4, 1", "256")).block == ("256", "1", "1")


@pytest.mark.parametrize("block", ["", "1, 2, 3, 4", "1,, 2", "(1", "1), (2", "1; exit(0)", "n++", "1 // 2", '"1"'])
def test_a_launch_that_is_not_plain_expressions_is_refused(block):
    with pytest.raises(AnswerError):
        parse_answer(ANSWER.replace("32, 4, 1", block))


def test_a_damaged_answer_is_refused_or_still_well_formed():
    random, refused = Random(0), 0
    for _ in range(500):
        start = random.randrange(len(ANSWER))
        damaged = ANSWER[:start] + random.choice(["", ",", ")", "\n", "```"]) + ANSWER[start + random.randrange(9) :]
        try:
            rewrite = parse_answer(damaged)
        except AnswerError:
            refused += 1
        else:
            launch = LaunchFormula(rewrite.grid, rewrite.block, rewrite.shared_bytes)
            assert parse_answer(format_answer(rewrite.definition, launch)) == rewrite
    assert 100 < refused < 500


def test_every_grammar_is_listed_at_the_root():
    packaged = {path.name for path in (ROOT / "server/warpwise/model/grammars").iterdir()}
    assert packaged == {path.name for path in (ROOT / "grammars").glob("*.gbnf")}
