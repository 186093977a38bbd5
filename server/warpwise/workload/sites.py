"""The launches that a run of the host code may meet, by the statements that make them."""

from dataclasses import dataclass
from functools import lru_cache

from warpwise.source.file import SourceFile
from warpwise.source.kernels import Kernel, LaunchSite
from warpwise.source.syntax import code_children
from warpwise.workload.functions import name_of
from warpwise.workload.program import program_of
from warpwise.workload.routes import read_launch
from warpwise.workload.terms import Function, Term


@dataclass(frozen=True)
class KnownSite:
    kernel: Kernel
    function: Function
    """The kernel's."""
    line: int
    shape: tuple[Term, ...]
    """The grid, the block, the shared bytes and the stream."""
    call: Term


class Sites:
    def __init__(self, source: SourceFile) -> None:
        self.by_statement: dict[Term, KnownSite] = {}
        self.hidden: dict[str, int] = {}
        """The functions that launch through a macro, a wrapper or the runtime, each with the line where it does."""
        self._program = program_of(source)
        files = [each for each in (source, *source.headers) if each is source or "__global__" in each.text]
        kernels = [(home, kernel) for home in files for kernel in home.kernels]
        for file in (source, *(each for each in source.headers if "<<<" in each.text)):
            for home, kernel in kernels:
                for site in file.launches_of(kernel):
                    self._add(file, site, kernel, self._program.function(home, kernel.node))

    def _add(self, file: SourceFile, site: LaunchSite, kernel: Kernel, function: Function) -> None:
        if site.function is None:
            return
        if not site.is_written_out:
            self.hidden[name_of(site.function)] = site.line
        elif code_children(site.statement) == [site.node]:
            span = range(site.statement.start_byte, site.statement.end_byte)
            terms = self._program.function(file, site.function).body.walk()
            if statement := next((each for each in terms if each.span == span and each.kind == "launch"), None):
                self.by_statement[statement] = KnownSite(kernel, function, site.line, *read_launch(file, site))


@lru_cache(maxsize=8)
def sites_of(source: SourceFile) -> Sites:
    return Sites(source)
