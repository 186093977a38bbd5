"""The sizes and the data that a port is checked, forecast and optimised on."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

from warpwise.domain.errors import InputError
from warpwise.domain.launch import Size
from warpwise.ir.nodes import Index
from warpwise.port.extents import Extent, Extents
from warpwise.port.places import element_scalar
from warpwise.port.scattering import is_indirect
from warpwise.port.serial import Parameter
from warpwise.port.sizing import Sizing
from warpwise.workload.formula import Formula
from warpwise.workload.request import unknown_name
from warpwise.workload.spec import Spec, SpecArgument

_MOST_ELEMENTS = 2**24
_MOST_STATEMENTS = 2**32
_MOST_CHECKED_STATEMENTS = 1500


@dataclass(frozen=True)
class Workload:
    spec: Spec
    assumed: tuple[str, ...]
    """The sizes that neither the user nor the source gave."""
    sizing: Sizing


def workload_of(extents: Extents, parameters: tuple[Parameter, ...], given: Spec, settings: Size) -> Workload:
    """`parameters` are the launcher's. What the user's spec and settings say wins."""
    sizing, scalars = Sizing(extents), extents.serial.scalars
    for name in settings:
        if name not in {*sizing.sizes, *scalars, *given.size_names}:
            raise InputError(unknown_name(name, {*sizing.sizes, *scalars}))
    for each in given.args:
        if all(each.name != one.name for one in parameters):
            raise InputError(f"the function has no argument `{each.name}`", given.path, each.line)
    arguments = _Arguments(extents, sizing, settings)
    args = tuple(given.argument(each.name) or arguments.of(each) for each in parameters)
    own = {name: value for name, value in settings.items() if name in {*sizing.sizes, *given.size_names}}
    sizes = tuple(
        {**each, **own, **sizing.chosen({**each, **own}, _MOST_ELEMENTS, _MOST_STATEMENTS)}
        for each in given.sizes or [{}]
    )
    tiny = sizing.chosen(given.check or {}, 0, _MOST_CHECKED_STATEMENTS, is_tiny=True)
    check = {**{name: min(value, 7) for name, value in sizes[0].items()}, **(given.check or {}), **tiny}
    requires = " and ".join(f"({each})" for each in (given.requires, sizing.requires) if each) or None
    stated = {*own, *sizing.stated, *(name for each in given.sizes for name in each)}
    spec = Spec(sizes=sizes, check=check, requires=requires, tolerance=given.tolerance, args=args)
    return Workload(spec, tuple(name for name in sizing.sizes if name not in stated), sizing)


class _Arguments:
    def __init__(self, extents: Extents, sizing: Sizing, settings: Size) -> None:
        self._extents, self._sizing, self._settings = extents, sizing, settings
        self._scope = extents.analysis.start
        self._reals = 0
        indirect = (each for each in extents.touches if is_indirect(each) and isinstance(each.node, Index))
        self._steering = {
            name for each in indirect for name in each.scope.sources(each.subscripts or each.node) - {each.array}
        }
        """What goes into a subscript keeps to a range in which that is likely to be valid."""

    def of(self, parameter: Parameter) -> SpecArgument:
        if parameter.is_array:
            return self._array(self._extents.all[parameter.name])
        type = self._scope.resolved(parameter.type).scalar
        assert type
        return SpecArgument(parameter.name, type, value=self._value(parameter))

    def _value(self, parameter: Parameter) -> Formula:
        name, sizing = parameter.name, self._sizing
        if parameter.counts:
            return sizing.counts[parameter.counts] or 1024
        if name in self._settings and name not in sizing.sizes:
            return self._settings[name]
        if name in sizing.derived or name in sizing.sizes:
            return sizing.derived.get(name, name)
        if not self._scope.resolved(parameter.type).is_float:
            return parameter.default or (1 if parameter.type.base == "bool" else 3)
        self._reals += 1
        if name in self._steering:
            return (0.01, 1.0)[self._reals > 1] if sum(each in self._steering for each in self._real_names) > 1 else 0.9
        return round(0.2 + 0.17 * self._reals, 2)

    @property
    def _real_names(self) -> list[str]:
        return [name for name, each in self._extents.serial.scalars.items() if self._scope.resolved(each.type).is_float]

    def _array(self, extent: Extent) -> SpecArgument:
        array = extent.array
        scalar, lanes = element_scalar(array.type, self._scope) or (array.type, 1)
        assert scalar.scalar
        count = self._sizing.counts[array.name]
        count = count and (f"max({count}, 0)" if "-" in count else count) + f" * {lanes}" * (lanes > 1)
        argument = SpecArgument(array.name, scalar.scalar, count=count, role="inout" if extent.is_written else "in")
        if array.name == self._extents.serial.result or not extent.is_read:
            return replace(argument, role="out")
        if indices := self._sizing.indices.get(array.name):
            high = indices.largest if indices.are_offsets else f"{indices.largest} + 1"
            return replace(argument, fill="offsets" if indices.are_offsets else "randint", low=0, high=high)
        is_steering = array.name in self._steering
        if scalar.is_float:
            return replace(argument, fill="uniform", low=0.02 if is_steering else -1, high=0.98 if is_steering else 1)
        is_signed = scalar.scalar.startswith("int") and not is_steering
        end = {"bool": 2, "uint8": 256}.get(scalar.scalar, 100)
        return replace(argument, fill="randint", low=-20 * is_signed, high=end)


def as_toml(spec: Spec) -> str:
    """For the search, whose workers read a spec from a file."""

    def table(values: Mapping[str, object]) -> str:
        return "{ " + ", ".join(f"{json.dumps(key)} = {json.dumps(value)}" for key, value in values.items()) + " }"

    def argument(each: SpecArgument) -> str:
        keys = ("value",) if each.value is not None else ("count", "role", "fill", "low", "high")
        values = {
            key: value for key, value in asdict(each).items() if key in ("name", "type", *keys) and value is not None
        }
        return table(
            {"total" if (key, each.fill) == ("high", "offsets") else key: value for key, value in values.items()}
        )

    lines = (
        [f"sizes = [{', '.join(map(table, spec.sizes))}]", f"check = {table(spec.check or {})}"]
        if any(spec.sizes)
        else []
    )
    lines += [
        f"{key} = {json.dumps(value)}"
        for key, value in (("requires", spec.requires), ("tolerance", spec.tolerance))
        if value is not None
    ]
    return "\n".join((*lines, f"args = [{', '.join(map(argument, spec.args))}]\n"))
