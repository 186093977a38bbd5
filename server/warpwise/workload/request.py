"""All that the user has said about one kernel, and the checks that it names real things."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from warpwise.domain.device import Device
from warpwise.domain.errors import InputError
from warpwise.domain.launch import Size
from warpwise.source.file import SourceFile
from warpwise.source.kernels import Kernel
from warpwise.workload.comment import Comment
from warpwise.workload.defaults import KernelFacts
from warpwise.workload.formula import evaluate, names_in
from warpwise.workload.indices import IndexUses
from warpwise.workload.naming import Origin
from warpwise.workload.program import program_of
from warpwise.workload.routes import Route, bind_spec
from warpwise.workload.spec import Spec, SpecArgument
from warpwise.workload.stated import StatedLaunch
from warpwise.workload.terms import Function


@dataclass(frozen=True)
class Request:
    source: SourceFile
    home: SourceFile
    """The file that defines the kernel."""
    kernel: Kernel
    device: Device
    spec: Spec
    settings: Mapping[str, int | float]
    comment: Comment
    facts: KernelFacts

    @cached_property
    def variables(self) -> set[str]:
        return {name.rpartition("::")[2] for name in self.source.device_code(self.kernel).variables}

    @property
    def function(self) -> Function:
        return program_of(self.source).function(self.home, self.kernel.node)

    @cached_property
    def index_uses(self) -> IndexUses:
        return IndexUses(self.function)

    @property
    def host_arguments(self) -> list[SpecArgument]:
        return [argument for argument in self.spec.args if argument.name not in self.variables]

    def told(self) -> dict[str, tuple[int | float, Origin]]:
        """In rising precedence."""
        # `block=128` may also mean a variable of that name in the host code.
        plain = {key: each[0] for key, each in self.comment.shape.items() if len(each) == 1 and not names_in(each[0])}
        layers: tuple[tuple[Size, Origin], ...] = (
            ({key: evaluate(formula, {}) for key, formula in plain.items()} | self.comment.values, "comment"),
            (self.spec.sizes[0] if self.spec.sizes else {}, "spec"),
            (self.settings, "--set"),
        )
        told: dict[str, tuple[int | float, Origin]] = {}
        for values, origin in layers:
            told = {name: told[name] for name in told if name not in values}
            told |= {name: (value, origin) for name, value in values.items()}
        return told

    def route_without_site(self) -> Route:
        spec, stated = self.spec, self.comment.shape
        shape = replace(
            spec,
            grid=spec.grid or stated.get("grid", ()),
            block=spec.block or stated.get("block", ()),
            shared_bytes=stated.get("shared_bytes", (None,))[0] if spec.shared_bytes is None else spec.shared_bytes,
        )
        return bind_spec(StatedLaunch(self.home, self.facts, self.function, shape).route(), self.host_arguments)

    def check_comment(self, names: Collection[str], type_names: Collection[str]) -> None:
        comment = self.comment
        for name in (*comment.values, *comment.types):
            # A spec's sizes take the place of the names that the comment was written for.
            if name not in names and not self.spec.sizes:
                raise InputError(unknown_name(name, names), self.home.path, comment.lines[name])
            if name in names and (name in comment.types) != (name in type_names):
                wanted = "a type" if name in type_names else "a number"
                raise InputError(f"in the warpwise comment, {name} needs {wanted}", self.home.path, comment.lines[name])

    def check_spec(self, host_names: Collection[str], passed: Collection[str]) -> None:
        """For a spec whose arguments are not a host function's."""
        spec = self.spec
        shaping = [name for each in (*spec.grid, *spec.block, spec.shared_bytes or 0) for name in names_in(each)]
        for name in spec.size_names:
            if name not in (*host_names, *spec.formula_names, *shaping):
                raise InputError(unknown_name(name, host_names), spec.path, spec.sizes_line)
        for argument in self.host_arguments:
            if argument.name not in (*passed, *host_names):
                parameters = ", ".join(parameter.name for parameter in self.kernel.parameters)
                raise InputError(
                    f"`{argument.name}` is no parameter of {self.kernel.name} ({parameters}), "
                    "and `args` do not fit the function that launches it",
                    spec.path,
                    argument.line,
                )


def unknown_name(name: str, names: Iterable[str]) -> str:
    listed = ", ".join(sorted(names))
    return f"the launch does not depend on {name}; " + (f"its names are {listed}" if listed else "it has no names")
