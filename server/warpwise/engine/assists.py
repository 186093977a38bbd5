"""What the editor offers to do to a kernel without a search."""

from warpwise.domain.errors import InputError
from warpwise.engine.loading import workloads_at
from warpwise.engine.offers import FileEdit
from warpwise.engine.requests import Request
from warpwise.engine.variants import subject_of
from warpwise.rewrites.registry import TECHNIQUES
from warpwise.workload.comment import read_comment
from warpwise.workload.guesses import comment_for


def technique_titles(allow_lower_precision: bool) -> dict[str, str]:
    allowed = (each for each in TECHNIQUES.values() if allow_lower_precision or not each.lowers_precision)
    return {each.name: each.title for each in allowed}


def technique_applies(request: Request, position: int, technique: str) -> bool:
    """Whether it has a rewrite for the kernel. Only a search tells whether that pays."""
    return next(TECHNIQUES[technique].propose(subject_of(workloads_at(request, position))), None) is not None


def state_workload(request: Request, position: int, ordinal: int) -> tuple[FileEdit, int]:
    """The edit that writes one launch's guesses above the kernel, and the line where the comment then starts."""
    workloads = workloads_at(request, position)
    subject = subject_of(workloads)
    home, kernel = subject.source, subject.kernel
    stated = comment_for(workloads[ordinal]).splitlines()
    if not stated:
        cause = "its spec gives them all" if workloads[ordinal].origins else "its launch depends on no name"
        raise InputError(f"{kernel.name} has no size to set in a comment: {cause}", home.path, kernel.line)
    mark = "\ufeff" * home.text.startswith("\ufeff")
    lines = home.text.removeprefix(mark).split("\n")
    old = sorted({line - 1 for line in read_comment(home, kernel).lines.values()})
    at = old[0] if old else home.data.count(b"\n", 0, kernel.span[0])
    remarks = [remark for index in old if (remark := lines[index].partition("warpwise:")[2].partition("//")[2].strip())]
    stated[0] += "".join(f"  // {remark}" for remark in remarks)
    indentation = lines[at][: len(lines[at]) - len(lines[at].lstrip(" \t"))]
    ending = "\r" * ("\r\n" in home.text)
    kept = [line for index, line in enumerate(lines) if index not in old]
    kept[at:at] = [indentation + line + ending for line in stated]
    return FileEdit(home.path, home.text, mark + "\n".join(kept)), at + 1
