import random

import pytest
from lsprotocol.converters import get_converter

from tests.lsp.client import with_edits
from warpwise.lsp.text import Text, reverted


def random_text(generator):
    pieces = ["a", "b", "😀", "é", "\f", "\u2028", "\n", "\n", "\r\n"]
    return "".join(generator.choices(pieces, k=generator.randrange(25)))


def test_edits_turn_any_text_into_any_other():
    generator, converter = random.Random(0), get_converter()
    for _ in range(500):
        old, new = random_text(generator), random_text(generator)
        edits = [converter.unstructure(edit) for edit in Text(old, "utf-16").edits_to(new)]
        assert with_edits(old, edits) == new


@pytest.mark.parametrize(("encoding", "character"), [("utf-8", 7), ("utf-16", 4), ("utf-32", 3)])
def test_positions_count_in_the_agreed_units(encoding, character):
    position = Text("x\r\né😀{y", encoding).at_byte(len("x\r\né😀{".encode()))
    assert (position.line, position.character) == (1, character)


def test_revert_keeps_all_that_was_typed_or_does_nothing():
    generator = random.Random(0)
    outcomes = set()
    for _ in range(500):
        original = [f"line {number}\n" for number in range(12)]
        rewritten = original.copy()
        start = generator.randrange(10)
        rewritten[start : start + 2] = [f"new {number}\n" for number in range(generator.randrange(4))]
        current = rewritten.copy()
        at = generator.randrange(len(current))
        current[at : at + generator.randrange(2)] = ["typed\n"]
        result = reverted("".join(original), "".join(rewritten), "".join(current))
        outcomes.add(result is None)
        if result is not None:
            overwritten = set(rewritten) - set(current)
            assert result.replace("typed\n", "") == "".join(line for line in original if line not in overwritten)
            assert result.count("typed") == 1 and not any(line.startswith("new") for line in overwritten)
    assert outcomes == {True, False}
