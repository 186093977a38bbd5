from random import Random

import pytest

from tests.corpus import ROOT
from warpwise.model.answer import AnswerError, LaunchFormula, ModelRewrite, WorkedExample, format_answer, parse_answer
from warpwise.model.requests import Task, rewrite_chat
from warpwise.model.teacher import parse_step

KERNEL = "__global__ void zero(float* x, int n) {\n    x[threadIdx.x] = 0;\n}"
LAUNCH = LaunchFormula(("min((n + 31) / 32, 64)", "1", "1"), ("32", "4", "1"), "n * sizeof(float)")
ANSWER = format_answer(KERNEL, LAUNCH)


def test_the_example_is_an_earlier_turn_of_the_chat():
    task, example = (
        Task("zero", KERNEL.replace("\n", "\r\n"), LAUNCH, ("slow",)),
        WorkedExample("lanes stride", "OLD", "NEW"),
    )
    _, shown, answered, asked = rewrite_chat(task, "coalesce_access", example).messages
    assert all(part in shown.content for part in ("OLD", "lanes stride", "coalesce_access"))
    assert (answered.role, answered.content) == ("assistant", "NEW")
    assert all(part in asked.content for part in (ANSWER, "slow", "coalesce_access"))


def test_an_answer_is_read_through_the_prose_around_it():
    chatty = f"Here it is:\n\n{ANSWER.replace('cuda', 'cpp').replace('grid:', chr(10) + 'grid:')}\n\nIt is faster."
    assert parse_answer(chatty) == ModelRewrite(KERNEL, LAUNCH.grid, LAUNCH.block, LAUNCH.shared_bytes)


def test_a_teachers_step_gets_a_plain_name():
    step = parse_step(f"**Technique:** Loop-Unrolling <b>\nWhy: fewer branches\n{ANSWER}")
    assert (step.technique, step.why, step.rewrite) == ("loop_unrolling_b", "fewer branches", parse_answer(ANSWER))
    with pytest.raises(AnswerError, match="technique"):
        parse_step(ANSWER)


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
