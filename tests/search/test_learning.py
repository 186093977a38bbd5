import json
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from math import prod
from xml.etree import ElementTree

import pytest

from warpwise.cli.graph import add_show_arguments, show
from warpwise.domain.errors import InputError
from warpwise.search.graph import START
from warpwise.search.learning import learn, learn_from_confirmation
from warpwise.search.storage import default_graph, learned_lessons, learned_path
from warpwise.search.trails import KEPT, Footstep, Trail, load_trails, save_trail, trails_path


def trail(*measured, kernel="scale", started=1.0):
    techniques = ("warp_per_row", "launch_bounds")
    steps = [
        Footstep(name, "Did it.", "l1", 99.0, speedup) for name, speedup in zip(techniques, measured, strict=False)
    ]
    return Trail(kernel, "/a.cu", "h200", started, 7, kernel, "offered", tuple(steps))


def gains():
    return [lesson.gain for lesson in learned_lessons()]


def shown(capsys, *words):
    parser = ArgumentParser()
    add_show_arguments(parser)
    assert show(parser.parse_args(list(map(str, words)))) == 0
    return capsys.readouterr().out


def test_a_forecast_teaches_nothing():
    learn([trail(None, None)])
    assert not learned_path().exists()


def test_measurements_move_the_priors_and_count_once():
    before = default_graph().prior("warp_per_row", "launch_bounds", "l1")
    learn([trail(2.0, 3.0)])
    learn([trail(2.0, 8.0)])
    assert gains() == pytest.approx([2, 4])
    assert [lesson.follows for lesson in learned_lessons()] == [START, "warp_per_row"]
    assert default_graph().prior("warp_per_row", "launch_bounds", "l1") > 2 * before


def test_steps_that_were_timed_together_share_their_gain():
    save_trail(trail(None, None))
    learn_from_confirmation("scale", "another edit", "h200", 5.0)
    assert gains() == []
    learn_from_confirmation("scale", "offered", "h200", 5.0)
    assert prod(gains()) == pytest.approx(5) and gains()[0] > 4
    assert load_trails()[0].steps[-1].measured == 5


def test_searches_side_by_side_lose_nothing():
    trails = [trail(2.0, kernel=f"k{number}", started=float(number)) for number in range(6)]
    with ThreadPoolExecutor(len(trails)) as threads:
        list(threads.map(lambda each: (save_trail(each), learn([each])), trails))
    assert (len(gains()), load_trails()) == (len(trails), trails[::-1])


def test_only_the_latest_searches_are_kept_and_each_once():
    for started in (*range(KEPT + 2), KEPT):
        save_trail(trail(started=float(started)))
    assert [each.started for each in load_trails()] == list(range(KEPT + 1, 1, -1))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "corrupt"),
        ("[]", "corrupt"),
        ('{"version": 1, "searches": [1]}', "corrupt"),
        ('{"version": 2}', "format 2"),
    ],
)
def test_a_bad_list_of_searches_is_named(content, cause):
    trails_path().write_text(content)
    with pytest.raises(InputError, match=rf"searches\.json: .*{cause}"):
        load_trails()


def test_the_graph_is_shown_with_the_chosen_search(capsys):
    assert "No search has run yet" in shown(capsys)
    save_trail(trail(2.0, None))
    learn([trail(2.0)])
    save_trail(trail(kernel="later", started=2.0))
    assert "later in /a.cu" in shown(capsys) and "It offered no rewrite." in shown(capsys)
    text = shown(capsys, "--search", 2)
    assert text == shown(capsys, "--kernel", "scale")
    assert "1 yours  ◀ step 1" in text and "not measured  ◀ step 2" in text and "measured 2.00×" in text
    row = json.loads(shown(capsys, "--search", 2, "--json"))
    assert [edge["technique"] for edge in row["edges"] if edge["taken_at"]] == ["warp_per_row", "launch_bounds"]
    assert sum(edge["steps"] for edge in row["edges"]) == len(default_graph().lessons)


def test_a_drawing_keeps_names_as_text(capsys, tmp_path):
    odd = 'a<b>&"\\'
    save_trail(replace(trail(kernel=odd), steps=(Footstep(odd, "", "l1", 2.0),)))
    shown(capsys, "--output", tmp_path / "g.svg")
    shown(capsys, "--output", tmp_path / "g.dot")
    assert odd in [each.text for each in ElementTree.parse(tmp_path / "g.svg").iterfind(".//{*}g/{*}text")]
    assert r'"start" -> "a<b>&\"\\"' in (tmp_path / "g.dot").read_text()


@pytest.mark.parametrize("words", [("--search", 0), ("--search", 2), ("--kernel", "x"), ("--output", "g.png")])
def test_what_cannot_be_shown_is_refused(capsys, words):
    save_trail(trail())
    with pytest.raises(InputError):
        shown(capsys, *words)
