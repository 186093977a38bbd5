"""Basic blocks, in an order that makes diverged threads meet again.

Blocks are numbered so that each loop is one run of numbers, and every edge but a loop's way back leads to a higher
number. Running the lowest block that has threads waiting then reconverges them with no stack.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from warpwise.emulator.instruction import Address, Instruction, Label, Negated, Symbol

MEMORY_OPCODES = frozenset({"ld", "ldu", "st", "atom", "red", "cp", "wmma", "ldmatrix"})
WARP_OPCODES = frozenset({"shfl", "vote", "match", "redux", "activemask", "mma"})
_COLLECTIVE_OPCODES = WARP_OPCODES | {"bar", "barrier", "wmma", "ldmatrix"}
_SPIN_MODIFIERS = frozenset({"cas", "exch", "volatile", "relaxed", "acquire"})
_EFFECT_OPCODES = (MEMORY_OPCODES - {"ld", "ldu"}) | _COLLECTIVE_OPCODES | {"call", "trap", "sust"}


@dataclass(eq=False)
class Block:
    instructions: list[Instruction] = field(default_factory=list)
    condition: str | Negated | None = None
    taken: "Block | None" = None
    """Where threads go if `condition` holds. Here and in `next`, None ends the thread."""
    next: "Block | None" = None
    line: int | None = None
    index: int = -1
    latch: "Block | None" = None
    """For a loop's first block: the empty last one, through which every repeat goes."""

    @property
    def successors(self) -> list["Block"]:
        return [block for block in (self.next, self.taken) if block]

    @cached_property
    def is_collective(self) -> bool:
        """It has an instruction that several threads must run together."""
        return any(instruction.opcode in _COLLECTIVE_OPCODES for instruction in self.instructions)

    @property
    def predicate(self) -> str | None:
        return self.condition.register if isinstance(self.condition, Negated) else self.condition

    def redirect(self, old: "Block", new: "Block | None") -> None:
        self.taken = new if self.taken is old else self.taken
        self.next = new if self.next is old else self.next


def is_block_barrier(instruction: Instruction) -> bool:
    return instruction.opcode in ("bar", "barrier") and "warp" not in instruction.modifiers


def build_blocks(body: list[Instruction | Label]) -> list[Block]:
    entry = _split(body)
    blocks = _reverse_post_order(entry)
    _end_threads_early(blocks)
    ordered = list(_nest(_reverse_post_order(entry)))
    for index, block in enumerate(ordered):
        block.index = index
    return ordered


def _split(body: list[Instruction | Label]) -> Block:
    labelled = {item.name: Block() for item in body if isinstance(item, Label)}
    may_spin = any(isinstance(item, Instruction) and not _SPIN_MODIFIERS.isdisjoint(item.modifiers) for item in body)
    entry = current = Block()
    for item in body:
        if isinstance(item, Label):
            current.next = current = labelled[item.name]
            continue
        current.line = item.line
        if item.opcode == "bra" and isinstance(target := item.operands[0], Symbol):
            following = Block()
            current.condition = item.guard
            current.taken, current.next = (
                (labelled[target.name], following) if item.guard else (None, labelled[target.name])
            )
            current = following
        elif item.opcode in ("ret", "exit"):
            current = Block()
        else:
            if may_spin and item.opcode in _COLLECTIVE_OPCODES and current.instructions:
                # The holder of a lock must be able to release it before it waits for the threads that spin.
                current.next = current = Block(line=item.line)
            current.instructions.append(item)
            if is_block_barrier(item):
                current.next = current = Block()
    return entry


def _end_threads_early(blocks: list[Block]) -> None:
    """A thread with nothing left to do ends at once, so that no barrier or shuffle counts it as absent."""
    idle: set[Block] = set()
    for block in reversed(blocks):
        if not any(map(_may_have_effect, block.instructions)) and idle.issuperset(block.successors):
            idle.add(block)
    for block in blocks:
        for successor in idle.intersection(block.successors):
            block.redirect(successor, None)


def _may_have_effect(instruction: Instruction) -> bool:
    """An instruction that we do not know must still be reached, so that it is reported."""
    is_addressed = any(isinstance(operand, Address) for operand in instruction.operands)
    if instruction.opcode in _EFFECT_OPCODES or not instruction.has_result:
        return True
    return is_addressed and instruction.opcode not in ("ld", "ldu")


def _reverse_post_order(entry: Block) -> list[Block]:
    finished = []
    seen = {entry}
    stack = [(entry, entry.successors)]
    while stack:
        block, successors = stack[-1]
        if not successors:
            finished.append(block)
            stack.pop()
        elif (successor := successors.pop()) not in seen:
            seen.add(successor)
            stack.append((successor, successor.successors))
    return finished[::-1]


def _nest(blocks: list[Block]) -> Iterator[Block]:
    """`blocks`, which are in reverse post-order, with each loop's blocks together and followed by its latch."""
    for component in _components(blocks):
        header = component[0]
        if len(component) == 1 and header not in header.successors:
            yield header
            continue
        header.latch = Block(next=header, line=header.line)
        for block in component:
            if header in block.successors:
                header.latch.line = block.line or header.latch.line
                block.redirect(header, header.latch)
        yield from _nest(component)
        yield header.latch


def _components(blocks: list[Block]) -> Iterator[list[Block]]:
    """The strongly connected components in topological order, by Kosaraju's second pass."""
    rank = {block: position for position, block in enumerate(blocks)}
    predecessors: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        for successor in block.successors:
            if successor in rank:
                predecessors[successor].append(block)
    placed: set[Block] = set()
    for root in blocks:
        if root in placed:
            continue
        placed.add(root)
        component = [root]
        for block in component:
            found = [earlier for earlier in dict.fromkeys(predecessors[block]) if earlier not in placed]
            placed.update(found)
            component += found
        yield sorted(component, key=rank.__getitem__)
