"""A kernel made ready to run."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import count

from warpwise.domain.errors import UnsupportedError
from warpwise.domain.kernel import CompiledKernel
from warpwise.emulator.flatten import flatten
from warpwise.emulator.flow import Block, build_blocks
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.ptx import parse_module


class Program:
    def __init__(self, ptx: str, symbol: str, path: str) -> None:
        module = parse_module(ptx, path)
        if symbol not in module.functions:
            raise UnsupportedError(f"the PTX has no kernel `{symbol}`", path)
        kernel = module.functions[symbol]
        try:
            flat = flatten(module, kernel)
            self.blocks = build_blocks(flat.body)
        except (LookupError, ValueError) as error:
            raise UnsupportedError(f"a branch or a call in the PTX of `{symbol}` is malformed", path) from error
        self.path = path
        self.parameters = kernel.parameters
        self.max_threads = kernel.max_threads
        self.variables = list({variable.name: variable for variable in flat.variables}.values())
        self.register_types = flat.register_types
        self._reachable: dict[tuple[Block, bool], set[Block]] = {}
        serial = count()
        self.register_bits: dict[str, int] = defaultdict(lambda: 1 << next(serial))
        """A bit for each register, so that a set of registers is an integer."""

    def instructions(self) -> Iterator[Instruction]:
        for block in self.blocks:
            yield from block.instructions

    @cached_property
    def live_registers(self) -> list[int]:
        """For each block, the registers that a thread about to enter it will still read."""
        summaries = [self._uses_and_definitions(block) for block in self.blocks]
        live = [used for used, _ in summaries]
        changed = True
        while changed:
            changed = False
            for block in reversed(self.blocks):
                before = live[block.index]
                for successor in block.successors:
                    live[block.index] |= live[successor.index] & ~summaries[block.index][1]
                changed |= live[block.index] != before
        return live

    @cached_property
    def read_registers(self) -> frozenset[str]:
        return frozenset(register for instruction in self.instructions() for register in instruction.reads())

    def reaches(self, start: Block, goal: Block) -> bool:
        return goal in self._blocks_from(start)

    def is_leaving(self, start: Block, others_at: Block) -> bool:
        """Whether threads at `start` will end without rejoining those at `others_at`, or acting with any others."""
        acts_alone = not any(block.is_collective for block in self._blocks_from(start))
        return acts_alone and not self.reaches(others_at, start)

    def in_other_branch(self, start: Block, others_at: Block) -> Iterator[Instruction]:
        """What threads at `start` may run before they rejoin those at `others_at` or go round a loop."""
        for block in self._blocks_from(start, repeats=False) - self._blocks_from(others_at, repeats=False):
            yield from block.instructions

    def _blocks_from(self, start: Block, repeats: bool = True) -> set[Block]:
        if (start, repeats) not in self._reachable:
            seen = self._reachable[start, repeats] = {start}
            frontier = [start]
            while frontier:
                block = frontier.pop()
                found = {later for later in block.successors if repeats or later.index > block.index} - seen
                seen |= found
                frontier += found
        return self._reachable[start, repeats]

    def _uses_and_definitions(self, block: Block) -> tuple[int, int]:
        used = self.register_bits[block.predicate] if block.predicate else 0
        defined = 0
        for instruction in reversed(block.instructions):
            for register in instruction.writes():
                defined |= self.register_bits[register]
                used &= ~self.register_bits[register]
            for register in instruction.reads():
                used |= self.register_bits[register]
        return used, defined


def program_for(kernel: CompiledKernel) -> Program:
    return load_program(kernel.ptx, kernel.symbol, kernel.path)


@lru_cache(maxsize=16)
def load_program(ptx: str, symbol: str, path: str) -> Program:
    return Program(ptx, symbol, path)
