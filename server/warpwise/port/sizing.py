"""Which of a function's integers are sizes, how they bound each other, and values for those that nothing gives."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from warpwise.domain.errors import InputError
from warpwise.domain.launch import Size
from warpwise.ir.nodes import Binary, Expr, Index, Loop, Name
from warpwise.ir.polynomial import Polynomial, Quotient, atom, number
from warpwise.ir.tree import find, names
from warpwise.port.bounds import Bounds, widened
from warpwise.port.extents import Extents
from warpwise.port.formulas import formula_of, work_at
from warpwise.port.pitches import row_lengths
from warpwise.port.scattering import is_indirect
from warpwise.port.serial import Parameter
from warpwise.port.touches import Touch
from warpwise.workload.formula import evaluate, names_in

_FLAG, _REPEATS, _WINDOW, _BINS = 1, 16, 5, 256
_TINY = {_FLAG: 1, _REPEATS: 2, _WINDOW: 3, _BINS: 6}
_ENTRIES_A_ROW = 4
_MOST_VALUE = 1023


@dataclass(frozen=True)
class Indices:
    """An integer array whose values choose the elements of others."""

    largest: str
    """A formula."""
    are_offsets: bool
    """They rise, and each pair bounds a loop."""


class Sizing:
    def __init__(self, extents: Extents) -> None:
        self._extents, self._serial, self._scope = extents, extents.serial, extents.serial.scope
        self._loops = [(each, extents.analysis.before(each)) for each in find(extents.analysis.function.body, Loop)]
        self._integers = [
            name
            for name, each in self._serial.scalars.items()
            if self._scope.resolved(each.type).is_integer and each.type.base != "bool"
        ]
        self._in_bounds = {
            name for loop, scope in self._loops for name in scope.sources((loop.start, loop.stop, loop.step))
        }
        self._limit_names: dict[str, str] = {}

    def _formula(self, value: Expr, known: Mapping[str, str] | None = None) -> str:
        return formula_of(value, self._scope, self.derived if known is None else known)

    @cached_property
    def _row_lengths(self) -> dict[str, str]:
        """The least that each pitch may be."""
        least: dict[str, list[str]] = {}
        for touch in self._extents.touches:
            for name, length in row_lengths(self._extents, touch):
                if name not in self._in_bounds and not any(
                    touch.scope.varies(each, name) for each in touch.scope.conditions
                ):
                    least.setdefault(name, []).append(self._formula(widened(length, self._scope), {}))
        return {name: _largest(each) for name, each in least.items()}

    @cached_property
    def _pitches(self) -> dict[str, str]:
        """Each has some slack at odd sizes, so that a port which mixes it up with a row's length is caught.

        The stride between single elements follows from no size, so it is a size itself.
        """
        widest = {name: each for name, each in self._row_lengths.items() if each != "1"}
        found = {
            name: f"{each} + {each} % 2 * 2"
            for name, each in widest.items()
            if widest.keys().isdisjoint(names_in(each))
        }
        for each in self._serial.requirements:
            if isinstance(each, Binary) and each.operator == "==" and isinstance(each.right, Name):
                found[each.right.text] = self._formula(each.left, {})
        return found

    @cached_property
    def indices(self) -> dict[str, Indices]:
        found: dict[str, Indices] = {}
        for loop, scope in self._loops:
            for name in self._loaded(scope.value(loop.start)) & self._loaded(scope.value(loop.end)):
                count = self._extents.all[name].count
                found[name] = Indices(
                    f"{_ENTRIES_A_ROW} * {self._formula(count, self._pitches)}" if count else "64", True
                )
        for name in sorted(
            {name for touch in self._extents.touches if touch.offset for name in self._loaded(touch.offset)}
            - found.keys()
        ):
            found[name] = Indices(self._largest_index(name), False)
        return found

    def _loaded(self, value: Polynomial) -> set[str]:
        bases = {each.base.text for each in find(list(value.atoms), Index) if isinstance(each.base, Name)}
        return {
            name
            for name in bases & self._extents.all.keys()
            if self._scope.resolved(self._serial.arrays[name].type).is_integer
        }

    def _largest_index(self, name: str) -> str:
        """As large as what it indexes allows, where the loops or a declaration say how long that is."""
        limits, is_bounded = [], True
        for touch in self._extents.touches:
            if touch.offset is None or name not in self._loaded(touch.offset):
                continue
            load = next(
                (each for each in touch.offset.atoms if isinstance(each, Index) and each.base == Name(name)), None
            )
            extent = self._extents.all.get(touch.array)
            count = extent.count if extent else self._serial.arrays[touch.array].rows
            is_bounded &= load is None
            if (
                load
                and count
                and self._scope.constant(count) != 0
                and all(map(self._extents.is_fixed, touch.offset.split(load)[0].atoms))
            ):
                rows = self._formula(count // widened(touch.offset.split(load)[0], self._scope), self._pitches)
                limits.append(f"max({rows} - 1, 0)")
            elif count and (known := self._scope.constant(count)):
                limits += self._within(name, touch.array, known)
        type = self._scope.resolved(self._serial.arrays[name].type)
        most = min(2 ** (8 * (type.size_bytes or 4) - (not (type.scalar or "").startswith("u"))), 2**31) - 1
        if limits:
            return f"min({most}, {', '.join(dict.fromkeys(limits))})"
        if is_bounded or most <= _MOST_VALUE:
            return str(min(most, _MOST_VALUE))
        self._limit_names[name] = limit = self._serial.names.fresh(f"{name}_range")
        return f"min({limit} - 1, {most})"

    def _within(self, name: str, target: str, count: int) -> Iterator[str]:
        """The largest value that keeps every access within that many elements."""
        for largest in (_MOST_VALUE, 255, 99, 63, 31, 15, 9, 7, 3, 1):
            needed = self._extents.needed(self._serial.arrays[target], {name: number(largest)})
            with suppress(InputError):
                if needed and evaluate(self._formula(needed, {}), {}) <= count:
                    yield str(largest)
                    return

    def count_of(self, array: Parameter, known: Mapping[str, str]) -> str | None:
        """Enough elements for every access. None if only running the function can tell."""
        symbols = {name: f"${name}" for name in self.indices}
        needed = self._extents.needed(array, {name: atom(symbol) for name, symbol in symbols.items()})
        exact = self._extents.all[array.name].count
        counts = [each for each in (needed, exact) if each and self._scope.constant(each) != 0]
        values = {**known, **{symbols[name]: each.largest for name, each in self.indices.items()}}
        is_own_count = needed is not None and not self._extents.all[array.name].inspection and not array.length
        try:
            return (
                _largest([self._formula(each, values) for each in (counts[-1:] if is_own_count else counts)])
                if counts
                else None
            )
        except InputError:
            return None

    @cached_property
    def derived(self) -> dict[str, str]:
        """The formulas of the integers that follow from the sizes."""
        found = dict(self._pitches)
        containers = [
            each
            for each in self._serial.arrays.values()
            if each.size_name in self._serial.scalars.keys() - found.keys()
        ]
        for array in sorted(containers, key=lambda each: each.size_name not in self._in_bounds):
            if array.size_name and (count := self.count_of(array, found)) and count != array.size_name:
                is_free = array.size_name in self._in_bounds | set(names_in(count))
                found[array.size_name] = f"max({array.size_name}, {count})" if is_free else count
        for each in self._serial.requirements:
            if isinstance(each, Binary) and each.operator == "==" and isinstance(each.right, Name):
                found[each.right.text] = self._formula(each.left, found)
        return found

    @cached_property
    def counts(self) -> dict[str, str | None]:
        def count(array: Parameter) -> str | None:
            if array.size_name in self._serial.scalars:
                return self._formula(Name(array.size_name or ""))
            return "1" if array.length == "1" else self.count_of(array, self.derived)

        return {name: count(each.array) for name, each in self._extents.all.items()}

    @cached_property
    def sizes(self) -> list[str]:
        formulas = (*self.counts.values(), *self.derived.values(), *(each.largest for each in self.indices.values()))
        used = {name for each in formulas if each for name in names_in(each)} | (self._in_bounds - self.derived.keys())
        return [name for name in (*self._integers, *self._limit_names.values()) if name in used]

    @cached_property
    def _dimensions(self) -> list[tuple[Polynomial, Expr, bool]]:
        """How far each subscript reaches, its declared extent, and whether C holds it to that."""
        found = []
        for touch in self._extents.touches:
            array = self._serial.arrays[touch.array]
            for at, (subscript, extent) in enumerate(
                zip(touch.subscripts, (array.rows, *array.row_shape), strict=False)
            ):
                bound = Bounds(self._extents.analysis, self._extents.is_fixed).upper(
                    touch.scope.value(subscript) + 1, touch.scope
                )
                if extent and bound and len(bound) == 1 and self._scope.constant(extent - bound[0][0].expr) is None:
                    found.append(
                        (
                            self._scope.value(bound[0][0].expr),
                            extent,
                            at > 0
                            or not array.host
                            or bool(
                                self._extents.all.get(touch.array) and self._extents.all[touch.array].count == extent
                            ),
                        )
                    )
        return list(dict.fromkeys(found))

    @cached_property
    def requires(self) -> str | None:
        limits = (
            Binary("<=", widened(reach, self._scope), extent) for reach, extent, is_held in self._dimensions if is_held
        )
        conditions = dict.fromkeys(self._formula(each) for each in (*self._serial.requirements, *limits))
        return " and ".join(each for each in conditions if set(names_in(each)) <= set(self.sizes)) or None

    @cached_property
    def stated(self) -> dict[str, int]:
        """The sizes that the source gives: constants, and the extents that arrays are declared with."""
        found = {name: each.default for name, each in self._serial.scalars.items() if each.default is not None}
        for reach, extent, _ in self._dimensions:
            size = (reach - reach.offset).only_atom
            with suppress(InputError):
                if isinstance(size, Name) and self._serial.scalars[size.text].default is None:
                    most = int(evaluate(self._formula(extent, {}), found)) - reach.offset
                    found[size.text] = min(found.get(size.text, most), most)
        return {name: value for name, value in found.items() if name in self.sizes}

    @cached_property
    def _minor(self) -> dict[str, int]:
        """The sizes that are seldom large: counts of repeats, the widths of windows, and numbers of bins."""
        in_counts = {name for each in self.counts.values() if each for name in names_in(each)}
        in_counts |= {
            name
            for each in self._extents.touches
            if each.offset
            for loop in each.scope.loops
            if each.scope.varies(each.offset, loop.counter)
            for name in each.scope.sources(loop.stop)
        }
        found = {name: _REPEATS for name in self.sizes if name not in in_counts and in_counts}
        for touch in self._extents.touches:
            found |= dict.fromkeys(_window_sizes(touch) & set(self.sizes), _WINDOW)
            if touch.writes and touch.reads and is_indirect(touch) and (count := self.counts.get(touch.array)):
                found |= dict.fromkeys(names_in(count), _BINS)
        found |= {
            name: _WINDOW for loop, scope in self._loops for name in scope.sources(loop.step) if name in self.sizes
        }
        stops = {name for loop, scope in self._loops for name in scope.sources(loop.stop)}
        starts = {name for loop, scope in self._loops for name in scope.sources(loop.start)}
        strides = {name for name, each in self._row_lengths.items() if each == "1"}
        found |= dict.fromkeys((starts | strides) - stops & set(self.sizes), _WINDOW)
        for loop, scope in self._loops:
            # A pooling's stride divides, and its window is taken off, the length of its output.
            for each in find(list(scope.value(loop.stop).atoms), Quotient):
                taken_off = [part for parts, factor in each.dividend.terms if factor < 0 for part in parts]
                found |= dict.fromkeys(names([each.right, *taken_off] if taken_off else []) & set(self.sizes), _WINDOW)
        flags = (
            each for touch in self._extents.touches for each in touch.scope.conditions if not isinstance(each, Binary)
        )
        found |= dict.fromkeys(names(list(flags)) & set(self.sizes) - self._in_bounds, _FLAG)
        return found if found.keys() < set(self.sizes) else {}

    def chosen(
        self, given: Size, most_elements: int, most_statements: float, is_tiny: bool = False
    ) -> dict[str, int | float]:
        """The sizes that are not given are as large as those limits allow. Tiny ones all differ."""
        minor = {name: _TINY[value] if is_tiny else value for name, value in self._minor.items()}
        fixed = {**minor, **({} if is_tiny else self.stated), **given}
        free = [name for name in self.sizes if name not in fixed]
        sides = (301, 37, 11, 7, 5, 4, 3) if is_tiny else tuple(2**power for power in range(24, 1, -1))
        tried = []
        for side in sides:
            size = {
                name: fixed.get(name, side + is_tiny * (free.index(name) % 3 if name in free else 0))
                for name in self.sizes
            }
            with suppress(InputError):
                if self.requires is None or evaluate(self.requires, size):
                    tried.append(size)
                    elements = max((evaluate(each, size) for each in self.counts.values() if each), default=0)
                    is_small = is_tiny or elements <= most_elements
                    if is_small and work_at(self._serial, self.values_at(size)).statements <= most_statements:
                        return size
        return tried[-1] if tried else size

    def values_at(self, size: Size) -> dict[str, int | float]:
        return {**size, **{name: evaluate(each, size) for name, each in self.derived.items()}}


def _window_sizes(touch: Touch) -> set[str]:
    """What bounds an inner counter that is added to an outer one, as `k` is in `x[i + k]`."""
    scope, offset = touch.scope, touch.offset or number(0)
    strides = [offset.split(each.counter)[0] for each in scope.loops]
    found: set[str] = set()
    for at, loop in enumerate(scope.loops):
        span = scope.value(loop.end) - scope.value(loop.start)
        is_relative = scope.varies(loop.start, *(each.counter for each in scope.loops[:at]))
        if strides[at].terms and (is_relative or {strides[at], strides[at] * -1} & set(strides[:at])):
            found |= set() if scope.varies(span, *(each.counter for each in scope.loops)) else names(list(span.atoms))
    return found


def _largest(formulas: list[str]) -> str:
    unique = list(dict.fromkeys(formulas))
    return unique[0] if len(unique) == 1 else f"max({', '.join(unique)})"
