"""`warpwise graph show`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from warpwise.cli.output import DONE, print_json, remark, say
from warpwise.domain.errors import InputError

# Every command builds this one's arguments, so the search is loaded only when it runs.
if TYPE_CHECKING:
    from warpwise.search.chart import Chart, Edge
    from warpwise.search.trails import Trail


def add_show_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--search", type=int, metavar="N", help="the path of the Nth latest search (default: 1)")
    parser.add_argument("--kernel", metavar="NAME", help="count only the searches on this kernel")
    parser.add_argument("--output", type=Path, metavar="FILE", help="draw it in a .svg or .dot file")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def show(arguments: Namespace) -> int:
    from warpwise.search.chart import chart_of
    from warpwise.search.storage import learned_lessons, taught_graph

    chart = chart_of(taught_graph(), learned_lessons(), _chosen_trail(arguments.search, arguments.kernel))
    if arguments.output:
        _draw(chart, arguments.output)
        remark(f"Wrote {arguments.output}")
    if arguments.json:
        print_json(nodes=chart.nodes, edges=list(map(asdict, chart.edges)), search=chart.trail and asdict(chart.trail))
    elif not arguments.output:
        # The path comes last, where it stays in view.
        say("\n".join((*_graph_lines(chart), "", *_trail_lines(chart.trail))))
    return DONE


def _chosen_trail(number: int | None, kernel: str | None) -> "Trail | None":
    from warpwise.search.trails import load_trails

    trails = [each for each in load_trails() if kernel in (None, each.kernel, each.kernel.rpartition("::")[2])]
    if kernel and not trails:
        raise InputError(f"no search on a kernel named '{kernel}' is remembered")
    if number is not None and not 1 <= number <= len(trails):
        known = f"give a number from 1 to {len(trails)}" if trails else "no search is remembered yet"
        raise InputError(f"--search {number}: {known}")
    return trails[(number or 1) - 1] if trails else None


def _draw(chart: "Chart", path: Path) -> None:
    from warpwise.domain.files import write_whole
    from warpwise.search.drawing import as_dot, as_svg

    draw = {".svg": as_svg, ".dot": as_dot, ".gv": as_dot}.get(path.suffix.lower())
    if draw is None:
        raise InputError("the name must end in .svg or .dot", str(path))
    write_whole(path, draw(chart).encode(errors="replace"))


def _graph_lines(chart: "Chart") -> Iterator[str]:
    steps, own = sum(edge.steps for edge in chart.edges), sum(edge.own_steps for edge in chart.edges)
    yield f"{len(chart.nodes) - 1} techniques and {steps} measured steps, {own} of them from your GPU."
    yield "Under each technique are those that followed it, with the mean of their measured gains."
    width = max(map(len, chart.nodes))
    for follows, (*others, last) in groupby(chart.edges, key=lambda edge: edge.follows):
        yield f"\n{follows}"
        yield from (f"  ├─ {_edge_line(edge, width)}" for edge in others)
        yield f"  └─ {_edge_line(last, width)}"


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def _edge_line(edge: "Edge", width: int) -> str:
    measured = f"{edge.gain:6.2f}×  {_counted(edge.steps, 'step')}" if edge.gain else " not measured"
    own = f", {edge.own_steps} yours" if edge.own_steps else ""
    if edge.forecast_gain:
        own += f"; forecast ≈ {edge.forecast_gain:.2f}× for {_counted(edge.forecast_steps, 'step')} of a teacher's"
    taken = "".join(f"  ◀ step {number} of the search" for number in edge.taken_at)
    return f"{edge.technique:{width}} {measured}{own}{taken}"


def _trail_lines(trail: "Trail | None") -> Iterator[str]:
    if trail is None:
        yield "No search has run yet. After `warpwise optimize`, its path is shown here."
        return
    tried = _counted(trail.candidates, "candidate")
    yield f"The search on {trail.kernel} in {trail.path}, for {trail.device}, tried {tried}."
    yield "start" if trail.steps else "It offered no rewrite."
    for depth, step in enumerate(trail.steps):
        measured = f", measured {step.measured:.2f}× the original's speed" if step.measured else ""
        yield f"{'   ' * depth}└─ {step.technique}: forecast ≈ {step.gain:.2f}×{measured}. {step.description}"
