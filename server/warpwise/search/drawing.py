"""A chart as a picture: DOT for Graphviz, or an SVG that needs nothing else."""

from cmath import phase, rect
from collections.abc import Iterator, Mapping
from html import escape
from math import cos, degrees, log, pi

from warpwise.search.chart import Chart, Edge

_TAKEN, _GAIN, _LOSS = "#d9480f", "#1c7ed6", "#adb5bd"
_RADIUS = 300
_HALF_SIDE = 500
_DOT_RADIUS = 6
_LINE_HEIGHT = 22
_LOOP_LENGTH = 0.2


def as_dot(chart: Chart) -> str:
    lines = ["digraph reasoning {", "  rankdir=LR;", "  node [shape=box, style=rounded];"]
    for edge in chart.edges:
        style = f'color="{_colour(edge)}", penwidth={_width(edge):.1f}, label={_quoted(_label(edge))}'
        lines.append(f"  {_quoted(edge.follows)} -> {_quoted(edge.technique)} [{style}];")
    return "\n".join((*lines, "}\n"))


def as_svg(chart: Chart) -> str:
    """The nodes stand on a circle, with the start at the top."""
    turn = 2 * pi / len(chart.nodes)
    places = {name: rect(_RADIUS, at * turn - pi / 2) for at, name in enumerate(chart.nodes)}
    visited = {name for edge in chart.edges if edge.taken_at for name in (edge.follows, edge.technique)}
    caption = list(_caption(chart))
    height = 2 * _HALF_SIDE + _LINE_HEIGHT * len(caption)
    corner = f'x="{-_HALF_SIDE}" y="{-_HALF_SIDE}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{-_HALF_SIDE} {-_HALF_SIDE} {2 * _HALF_SIDE} {height}"'
        ' font-family="sans-serif" font-size="14">',
        f'<rect {corner} width="100%" height="100%" fill="white"/>',
        *map(_arrowhead, (_TAKEN, _GAIN, _LOSS)),
        *(_curve(edge, places) for edge in sorted(chart.edges, key=lambda edge: bool(edge.taken_at))),
        *(_node(name, place, name in visited) for name, place in places.items()),
        *(
            f'<text x="{20 - _HALF_SIDE}" y="{_HALF_SIDE + at * _LINE_HEIGHT}">{_text(line)}</text>'
            for at, line in enumerate(caption)
        ),
    ]
    return "\n".join((*parts, "</svg>\n"))


def _caption(chart: Chart) -> Iterator[str]:
    yield "Blue edges paid off on a GPU, and the wider the more. Grey ones did not, or were never timed."
    if chart.trail and chart.trail.steps:
        yield f"Orange is the path of the search on {chart.trail.kernel}, with each step's forecast gain:"
        for number, step in enumerate(chart.trail.steps, 1):
            yield f"{number}. {step.technique} ≈ {step.gain:.2f}×"


def _arrowhead(colour: str) -> str:
    size = 'markerWidth="12" markerHeight="12" markerUnits="userSpaceOnUse"'
    marker = f'<marker id="to{colour[1:]}" viewBox="0 0 10 10" refX="14" refY="5" {size} orient="auto">'
    return f'{marker}<path d="M0 1L10 5L0 9z" fill="{colour}"/></marker>'


def _curve(edge: Edge, places: Mapping[str, complex]) -> str:
    start, end, colour = places[edge.follows], places[edge.technique], _colour(edge)
    if start == end:
        bends = [start * (1 - _LOOP_LENGTH + side * _LOOP_LENGTH / 2) for side in (1j, -1j)]
    else:
        nearness = 1 - abs(end - start) / (2 * _RADIUS)
        bends = [each * (0.3 + 0.6 * nearness) for each in (start, end)]
    first, *rest = (f"{each.real:.0f} {each.imag:.0f}" for each in (start, *bends, end))
    style = f'stroke="{colour}" stroke-width="{_width(edge):.1f}" opacity="{1 if edge.taken_at else 0.45}"'
    title = f"<title>{_text(f'{edge.follows} → {edge.technique}: {_label(edge)}')}</title>"
    return f'<path d="M{first}C{" ".join(rest)}" fill="none" {style} marker-end="url(#to{colour[1:]})">{title}</path>'


def _node(name: str, place: complex, is_visited: bool) -> str:
    side = 1 if cos(phase(place)) > -1e-9 else -1
    angle = degrees(phase(place * side))
    style = f'fill="{_TAKEN}" font-weight="bold"' if is_visited else 'fill="#212529"'
    label = f'<text x="{side * 2 * _DOT_RADIUS}" y="5" text-anchor="{"start" if side > 0 else "end"}">'
    group = f'<g transform="translate({place.real:.0f} {place.imag:.0f}) rotate({angle:.0f})" {style}>'
    return f'{group}<circle r="{_DOT_RADIUS}"/>{label}{_text(name)}</text></g>'


def _label(edge: Edge) -> str:
    measured = [f"{edge.gain:.2f}× ({edge.steps})"] if edge.gain else []
    forecast = [f"≈ {edge.forecast_gain:.2f}× ({edge.forecast_steps})"] if edge.forecast_gain else []
    return ", ".join((*(f"step {number}" for number in edge.taken_at), *measured, *forecast))


def _colour(edge: Edge) -> str:
    return _TAKEN if edge.taken_at else _GAIN if edge.gain and edge.gain > 1 else _LOSS


def _width(edge: Edge) -> float:
    return 4.0 if edge.taken_at else 0.8 + 1.5 * max(log(edge.gain or 1), 0)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _text(text: str) -> str:
    return escape("".join(filter(str.isprintable, text)))
