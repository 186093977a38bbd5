"""The elements of memory that a stretch of statements uses again and again, and that nothing else can see meanwhile."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from warpwise.ir.analysis import Access, Analysis
from warpwise.ir.effects import root
from warpwise.ir.jumps import exits
from warpwise.ir.library import acts_outside
from warpwise.ir.nodes import BLOCK_INDEX, THREAD_INDEX, Body, Call, Declare, Expr, Index, Member, Stmt, Unary
from warpwise.ir.polynomial import Polynomial
from warpwise.ir.scope import Scope
from warpwise.ir.tree import declared, find, names
from warpwise.ir.types import UNKNOWN, Type

PLACE_OF_THREAD = tuple(each.text for each in (*THREAD_INDEX, *BLOCK_INDEX))


@dataclass(frozen=True, eq=False)
class Use:
    access: Access
    node: Expr
    """The element, or the member of it that is used."""
    members: tuple[str, ...]
    at: int
    """Which statement of the block holds it."""


@dataclass(frozen=True, eq=False)
class Element:
    place: Expr
    """Names it anywhere from its first use to its last."""
    type: Type
    uses: tuple[Use, ...]

    @property
    def first(self) -> int:
        return self.uses[0].at

    @property
    def last(self) -> int:
        return self.uses[-1].at

    @property
    def is_written(self) -> bool:
        return any(each.access.writes for each in self.uses)


class Elements:
    """Of one block of a function. Buffers are taken not to overlap."""

    def __init__(self, analysis: Analysis, block: Body) -> None:
        self._analysis, self._block = analysis, block

    def groups(self) -> Iterator[list[Use]]:
        """The uses of each element whose address is spelled alike. `held` tells whether it is the same one."""
        found: dict[tuple[str, Polynomial | None, tuple[str, ...]], list[Use]] = {}
        for use in filter(self._is_plain, self._uses):
            found.setdefault((use.access.buffer, use.access.offset, use.members), []).append(use)
        return iter(found.values())

    def held(self, group: Sequence[Use], first: int, last: int) -> Element | None:
        """If a local may stand for the element from one statement to another, both of which use it."""
        uses = tuple(each for each in group if first <= each.at <= last)
        analysis, region, own = self._analysis, self._block[first : last + 1], uses[0].access
        scope = analysis.before(region[0])
        place = own.scope.inlined(uses[0].node, keeping=scope.variables)
        if not names(place).isdisjoint(declared(region)) or not self._stays(place, scope, region):
            return None
        type = scope.type_of(place)
        if type.pointers or type.base == UNKNOWN.base or "volatile" in scope.type_of(_indexed(place)).qualifiers:
            return None
        others = [each for each in self._uses if first <= each.at <= last and each not in uses]
        element = Element(place, analysis.nest.spelled(type.plain), uses)
        is_seen = any(
            (element.is_written or each.access.writes) and not _are_distinct(uses[0], each, scope) for each in others
        )
        return None if is_seen or own.buffer in self._aliased or not self._is_quiet(region) else element

    def _stays(self, place: Expr, scope: Scope, region: Body) -> bool:
        element = _indexed(place)
        loads = find(element.index, Index) if isinstance(element, Index) else ()
        is_stable = self._analysis.is_stable
        return is_stable(Unary("&", element), scope, region) and all(is_stable(each, scope) for each in loads)

    def _is_quiet(self, region: Body) -> bool:
        """It runs to its end, signals to no other thread, and calls no lambda."""
        own = declared(self._analysis.function)
        calls_local = any(each.name in own for each in find(region, Call))
        return not (calls_local or any(exits(region)) or acts_outside(self._analysis.words(region)))

    def _is_plain(self, use: Use) -> bool:
        access = use.access
        variable = access.scope.variables.get(access.buffer)
        is_local = variable is not None and bool(variable.extents) and not variable.statement.type.is_shared
        return id(access.node) in self._by_value and access.offset is not None and not (access.is_atomic or is_local)

    @cached_property
    def _by_value(self) -> set[int]:
        addressed = {id(_indexed(each.operand)) for each in find(self._block, Unary) if each.operator == "&"}
        return {id(each) for each in find(self._block, Index)} - addressed

    @cached_property
    def _aliased(self) -> set[str]:
        """The buffers that a reference may reach, whose uses do not show."""
        references = (each for each in find(self._analysis.function.body, Declare) if each.type.is_reference)
        pointers = {name for each in references if each.value for name in root(each.value)}
        return {buffer for name in pointers for buffer in self._analysis.effects.buffers_behind(name)}

    @cached_property
    def _uses(self) -> list[Use]:
        places = {id(inner): at for at, each in enumerate(self._block) for inner in find(each, Stmt)}
        around = {id(each.base): each for each in find(self._block, Member)}
        found = []
        for access in self._analysis.accesses(self._block):
            node = access.node if isinstance(access.node, Expr) else Expr()
            members: tuple[str, ...] = ()
            while member := around.get(id(node)):
                node, members = member, (*members, member.name)
            found.append(Use(access, node, members, places[id(access.statement)]))
        return found


def _indexed(place: Expr) -> Expr:
    return _indexed(place.base) if isinstance(place, Member) else place


def _are_distinct(own: Use, other: Use, scope: Scope) -> bool:
    a, b = own.access, other.access
    if a.buffer != b.buffer:
        # A struct that holds pointers stands for all of them.
        return not a.buffer.startswith(f"{b.buffer}.")
    if a.offset is None or b.offset is None:
        return False
    if any(mine != theirs for mine, theirs in zip(own.members, other.members, strict=False)):
        return a.offset == b.offset or bool((a.offset - b.offset).constant)
    gaps = (a.offset - b.offset, b.offset - a.offset)
    # `i < n` shows that planes of `n` elements are apart.
    margins = [margin for each in scope.conditions if (margin := scope.margin(each)) is not None]
    sizes = {atom for margin in margins for atom in margin.atoms}
    is_beyond = any((gap - margin).is_never_negative and gap.atoms <= sizes for gap in gaps for margin in margins)
    return bool(gaps[0].constant) or (is_beyond and not scope.varies(gaps[0], *PLACE_OF_THREAD))
