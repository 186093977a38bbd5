"""Finding the names that a launch depends on, and a value for each."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from warpwise.domain.device import Device
from warpwise.domain.launch import Size
from warpwise.workload.arrival import Arrival
from warpwise.workload.c_types import TypeName
from warpwise.workload.defaults import Defaults, KernelFacts, Roles, is_pitch
from warpwise.workload.fitting import Fitting
from warpwise.workload.formula import Formula, evaluate, names_in
from warpwise.workload.spec import Spec
from warpwise.workload.state import Bindings, can_be_size
from warpwise.workload.values import ARGUMENT, STATED, Number, Root, Roots

Origin: TypeAlias = Literal["--set", "spec", "comment", "constant", "assumed"]

MAX_ROUNDS = 16


class TemplateGuess(NamedTuple):
    """For the template arguments that nothing gives."""

    type: TypeName
    value: int | None
    """None to go by each parameter's name."""


@dataclass
class Naming:
    """Runs the host code again and again, each time with values for what the last run lacked, until nothing changes."""

    run: Callable[[Bindings], Arrival]
    facts: KernelFacts
    device: Device
    spec: Spec
    is_bound: bool
    """The spec's arguments are the host function's, so the spec has all the sizes."""
    told: Mapping[str, tuple[int | float, Origin]]
    types: Mapping[str, TypeName]
    guess: TemplateGuess

    names: dict[str, Root] = field(default_factory=dict)
    hosts: dict[str, Root] = field(default_factory=dict)
    """The names that the host code gives, which the spec's may hide."""
    aliases: dict[str, Root] = field(default_factory=dict)
    values: dict[Root, int | float] = field(default_factory=dict)
    origins: dict[Root, Origin] = field(default_factory=dict)
    sizes: list[Root] = field(default_factory=list)
    links: dict[Root, Formula] = field(default_factory=dict)
    """The host's variables that follow the spec's expressions."""
    twins: dict[Root, Root] = field(default_factory=dict)
    """The variables that must equal a size, and so follow it."""
    fixed: frozenset[Root] = frozenset()
    lets_comment_choose: bool = True
    """Among launches, by a value that is no size. Not if it would leave none, as written-down guesses may."""
    is_out_of_reach: bool = False
    """The assumed values, and nothing else, are to blame that there is no launch or that the device refuses it."""

    def settle(self) -> Arrival:
        for name in self.spec.size_names:
            self.values[Root(name, STATED)], self.origins[Root(name, STATED)] = self.told.get(name, (1, "assumed"))
        for _ in range(MAX_ROUNDS):
            before = dict(self.values), self.fixed, dict(self.links), dict(self.twins)
            arrival = self.arrive({})
            defaults = self._learn(arrival)
            if before == (self.values, self.fixed, self.links, self.twins):
                break
        return self._fit(arrival, defaults) if self.assumed() else arrival

    def arrive(self, size: Size) -> Arrival:
        return self.run(self.bindings(size))

    def bindings(self, size: Size) -> Bindings:
        values = self.values | {root: size[name] for name, root in self.known.items() if name in size}
        if self.links:
            stated = {root.name: value for root, value in values.items() if root.home == STATED}
            values |= {root: evaluate(formula, stated) for root, formula in self.links.items()}
        for follower, leader in self.twins.items():
            values[follower] = values.get(leader, leader.constant or 0)
        return Bindings(values, self.fixed, self.types, self.guess.type)

    @property
    def known(self) -> dict[str, Root]:
        return {name: root for name, root in (self.aliases | self.names).items() if root not in self.links}

    def is_diverted(self, arrival: Arrival) -> bool:
        """A condition on the sizes, or on what the user has set, keeps the host from the launch."""
        return bool(self._diversions(arrival))

    def _diversions(self, arrival: Arrival) -> list[Roots]:
        return [roots for roots in arrival.obstacles if any(map(self.decides, roots))]

    def decides(self, root: Root) -> bool:
        origin = self.origins.get(root)
        is_told = origin in ("--set", "spec") or (origin == "comment" and self.lets_comment_choose)
        return is_told or root in self.sizes or root in self.links or root.home in (STATED, ARGUMENT)

    def assumed(self) -> list[Root]:
        return [root for root, origin in self.origins.items() if origin == "assumed" and root not in self.links]

    def _learn(self, arrival: Arrival) -> Defaults:
        roles = Roles(arrival)
        self._name(roles)
        if not self.is_bound:
            self._link()
        for root in roles.needed:
            self.origins.setdefault(root, "assumed")
        # In rising precedence, for a root that has two names.
        for name, (value, origin) in self.told.items():
            told = self.known.get(name)
            if told and (told.home != ARGUMENT or origin == "--set"):
                self.values[told], self.origins[told] = value, origin
        defaults = Defaults(roles, self.facts, self.assumed(), self.guess.value, self.device)
        self.values |= defaults.values(defaults.extent, defaults.block_side)
        self._choose_sizes(roles)
        if not roles.needed:
            self._pair_twins(arrival)
            self.fixed |= {root for root in roles.roots if root.constant is not None and root not in self.sizes}
        for root, value in arrival.wishes.items():
            if self._may_follow_condition(root, roles):
                self.values[root], self.origins[root] = value, "constant"
        return defaults

    def _pair_twins(self, arrival: Arrival) -> None:
        for one, other in arrival.equal.items():
            follower, leader = (one, other) if other in self.sizes else (other, one)
            if leader in self.sizes and self.origins.get(follower, "assumed") in ("assumed", "constant"):
                self.twins[follower] = leader
        self.sizes = [root for root in self.sizes if root not in self.twins]
        self.origins = {root: origin for root, origin in self.origins.items() if root not in self.twins}

    def _may_follow_condition(self, root: Root, roles: Roles) -> bool:
        """Such as the `threads` of `case 128: kernel<128><<<blocks, threads>>>`."""
        if root.home in (STATED, ARGUMENT) or root in self.links or self._is_compiled_in(root):
            return False
        is_open = root not in self.sizes or (root.constant is None and not roles.is_exactly(root, "integer"))
        return is_open and self.origins.get(root) in (None, "assumed")

    def _is_compiled_in(self, root: Root) -> bool:
        return root.constant is not None and not root.home and root.name in self.facts.names

    def _name(self, roles: Roles) -> None:
        self.names = {name: Root(name, STATED) for name in self.spec.size_names}
        guards = [root for roots in roles.arrival.obstacles for root in sorted(roots, key=str)]
        guards += [root for root, origin in self.origins.items() if origin in ("--set", "comment")]
        # The spec's names come first, and then the free ones, so that a constant of the same name gives way.
        roots = sorted(
            dict.fromkeys([*roles.roots, *guards]), key=lambda root: (root.constant is not None, root.home != ARGUMENT)
        )
        roots = [root for root in roots if root.home != STATED and not self._is_compiled_in(root)]
        self.hosts = {}
        for root in roots:
            name = next(name for name in _variants(root.name) if name not in self.hosts)
            self.hosts[name] = root
        self.names = self.hosts | self.names
        copies = dict(roles.arrival.copies)
        for argument in roles.arrival.arguments:
            copies |= {name: copy for _, name, _, value in argument.leaves if (copy := getattr(value, "copy_of", None))}
        for parameter, value in roles.arrival.template:
            copies |= {parameter.name: value.copy_of} if isinstance(value, Number) and value.copy_of else {}
        self.aliases = {name: root for name, root in copies.items() if root in roots}

    def _link(self) -> None:
        meanings: dict[str, Formula] = {name: name for name in self.spec.size_names}
        meanings |= {argument.name: argument.value for argument in self.spec.args if argument.value is not None}
        hosts = self.aliases | self.hosts
        for name, meaning in meanings.items():
            if name in hosts and (names_in(meaning) or self.told.get(name, (0, ""))[1] != "--set"):
                self.links[hosts[name]] = meaning

    def _choose_sizes(self, roles: Roles) -> None:
        candidates = [root for root in self.names.values() if self._may_be_size(root, roles)]
        self.sizes = [root for root in candidates if self._is_size(root, roles)]
        if not self.sizes:
            # Among constants that reach only the grid, the largest is the amount of work and the others divide it.
            counts = [root for root in candidates if roles.feeds(root, "grid")]
            self.sizes = sorted(counts, key=lambda root: root.constant or 0)[-1:]
        for root in self.sizes:
            self.origins.setdefault(root, "constant")

    def _may_be_size(self, root: Root, roles: Roles) -> bool:
        if root.home == STATED:
            return True
        if not can_be_size(root) or root in self.fixed or root in self.links or root.home == ARGUMENT:
            return False
        if root.constant is None and (root not in self.values or self.origins.get(root) == "constant"):
            return False
        origin = self.origins.get(root)
        if (origin == "assumed" and self.values[root] < 2) or (origin == "comment" and self.values[root] < 1):
            return False
        if root.constant is not None and root in roles.arrival.divisors and not roles.is_exactly(root, "integer"):
            return False
        if self.origins.get(root) == "assumed" and is_pitch(root):
            return False
        is_spec_business = self.is_bound and root.constant is not None
        return not (is_spec_business or roles.feeds(root, "template") or roles.shapes_block(root))

    def _is_size(self, root: Root, roles: Roles) -> bool:
        if root.constant is None:
            return root.home == STATED or roles.feeds(root, "integer", "grid")
        if root in roles.arrival.counters:
            return roles.feeds(root, "allocation")
        return roles.feeds(root, "integer") or (roles.feeds(root, "grid") and roles.feeds(root, "allocation"))

    def _fit(self, arrival: Arrival, defaults: Defaults) -> Arrival:
        first = self.values

        def arrive(assumed: Mapping[Root, int | float]) -> Arrival:
            self.values = {**first, **assumed}
            return self.arrive({})

        best = Fitting(arrive, self._diversions, self.device, defaults).best(arrival)
        self.values = {**first, **best.values}
        self.is_out_of_reach = bool(best.failures) and all(roots & best.values.keys() for roots in best.failures)
        return best.arrival


def _variants(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}_{number}" for number in range(2, 1 << 16))
