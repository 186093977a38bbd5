"""Whole searches, with real workers, compiler, forecaster and verifier, and techniques that the tests choose."""

from dataclasses import replace
from math import prod
from time import sleep

import psutil
import pytest

from tests.corpus import ROOT
from tests.engine import techniques
from tests.engine.techniques import FAKES, HOST, KERNEL
from warpwise.engine import assessing, offering, optimization, problem
from warpwise.engine.editions import Edition
from warpwise.engine.finalists import Finalists
from warpwise.engine.lineage import Variant
from warpwise.engine.measuring import confirm, gpu_for
from warpwise.engine.offers import SearchOptions
from warpwise.engine.pool import Job, OutOfTimeError, Pool
from warpwise.engine.requests import Request
from warpwise.engine.variants import is_slower
from warpwise.engine.workshop import Workshop
from warpwise.gpu.catalogue import device_named
from warpwise.search.problem import Attempt, Move
from warpwise.search.storage import learned_lessons
from warpwise.search.trails import load_trails


@pytest.fixture
def request_(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")
    monkeypatch.setattr(assessing, "attempt", techniques.attempt)
    (tmp_path / "spec.toml").write_text("sizes = [{ n = 1000 }, { n = 4194304 }]")
    return Request(str(tmp_path / "a.cu"), KERNEL + HOST, device_named("h200"), spec_path=str(tmp_path / "spec.toml"))


@pytest.fixture
def optimized(request_, monkeypatch):
    def run(*names, request=request_, workers=1, gpu=None, on_progress=lambda _: None, **options):
        for module in (problem, offering):
            monkeypatch.setattr(module, "TECHNIQUES", {name: FAKES[name] for name in names})
        monkeypatch.setattr(optimization, "worker_count", lambda: workers)
        chosen = SearchOptions(**{"budget_s": 600} | options)
        return optimization.optimize_with(None, request, 0, chosen, gpu, on_progress)

    return run


def names_of(offer):
    return [step.technique for step in offer.steps]


def test_the_best_sound_rewrite_is_offered_whatever_the_workers(optimized):
    names = ("wider", "drops_the_tail", "only_for_large", "idle", "does_not_compile", "imprecise")
    others, reports = set(psutil.Process().children()), []
    result = optimized(*names, on_progress=reports.append)
    assert names_of(result.offer) == ["wider"] and "(n + 31) / 32" in result.offer.text
    assert prod(step.gain for step in result.offer.steps) == pytest.approx(result.offer.speedup.value)
    assert result.offer.steps[0].why.startswith("It was limited by")
    assert optimized(*names, workers=2) == result
    assert set(psutil.Process().children()) <= others
    assert [step.technique for step in load_trails()[0].steps] == ["wider"]
    assert learned_lessons() == ()
    assert all("max(" not in report.best_offer.text for report in reports if report.best_offer)


def test_a_crash_is_a_failed_candidate_and_the_launch_may_choose_by_size(optimized, monkeypatch):
    monkeypatch.setattr(problem.KernelProblem, "expect", lambda *_: None)
    monkeypatch.setattr("warpwise.search.monte_carlo._MOST_FAILED_CHOICES", 1)
    result = optimized("crashes", "by_size")
    assert (names_of(result.offer), result.candidates, len(result.offer.sizes)) == (["by_size"], 2, 2)
    assert result.notes[0].startswith("crashes broke down")


def test_a_rewrite_that_is_slower_at_one_size_is_not_offered(optimized):
    result = optimized("only_for_large")
    assert result.offer is None and "but slower at n=1000." in result.notes[0]


def test_a_verified_gain_is_reported_at_once_and_is_what_the_budget_leaves(optimized, monkeypatch):
    offers, wait = [], Pool.wait

    def waits_for_the_first_offer_and_no_longer(pool, job, deadline, meanwhile):
        if job.function is techniques.attempt and job.arguments[2]:
            while not offers:
                sleep(0.05)
                meanwhile()
            raise OutOfTimeError
        return wait(pool, job, deadline, meanwhile)

    monkeypatch.setattr(Pool, "wait", waits_for_the_first_offer_and_no_longer)
    result = optimized("wider", on_progress=lambda report: report.best_offer and offers.append(report.best_offer))
    assert result.offer == offers[0] and "(n + 7) / 8" in result.offer.text


def test_a_kernel_in_a_header_is_rewritten_with_its_launch(optimized, request_, tmp_path):
    (tmp_path / "k.cuh").write_text(KERNEL)
    offer = optimized("in_both_files", request=replace(request_, text='#include "k.cuh"\n' + HOST)).offer
    (header,) = offer.other_files
    assert (header.path, header.before) == (str(tmp_path / "k.cuh"), KERNEL)
    assert "* 256" in header.after and ", 256>>>" in offer.text and offer.steps[0].why == "Why."


def test_a_step_that_gains_nothing_is_dropped(request_):
    edition = Edition(request_, 0)
    with Pool(1, Job(assessing.prepare, (edition,), 60)) as pool:
        workshop, state = Workshop(pool, False), Variant(assessing.assess(edition, None))
        kernel = problem.KernelProblem(state, SearchOptions(), workshop)
        for name in ("idle", "by_size"):
            state = kernel.make(Attempt(state, Move(name), 0))
        assert [step.move for step in Finalists(kernel, workshop).shortened_leader().steps] == [Move("by_size")]


def test_the_graph_learns_what_the_gpu_measures(emulated_gpu, optimized, request_):
    emulated_gpu.script(us=120, emulate=False, rules=[{"block": [8, 1, 1], "us": 40}, {"block": [32, 1, 1], "us": 240}])
    try:
        offer = optimized("wider", gpu=emulated_gpu.choice).offer
        assert offer.evidence == "measured" and "(n + 7) / 8" in offer.text
        assert sorted(lesson.gain for lesson in learned_lessons()) == pytest.approx([0.5, 3], rel=0.02)
        emulated_gpu.script(us=120, emulate=False, rules=[{"block": [8, 1, 1], "us": 60}])
        confirm(request_, 0, replace(request_, text=offer.text), emulated_gpu.choice)
        assert sorted(lesson.gain for lesson in learned_lessons()) == pytest.approx([0.5, 2], rel=0.02)
    finally:
        gpu_for(emulated_gpu.choice).stop()


@pytest.mark.parametrize("before_us", [0.5, 3, 20, 5000])
def test_slower_is_no_looser_than_the_corpus_scores_it(before_us):
    assert is_slower(before_us, 1.1 * before_us + 1) and not is_slower(before_us, before_us + 0.3)
