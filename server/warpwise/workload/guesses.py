"""The `// warpwise:` comment that states what a workload now takes for granted."""

from warpwise.workload.workload import Workload

_MARK = "// warpwise:"
_WIDTH = 100


def comment_for(workload: Workload) -> str:
    """To stand above the kernel in place of any that it has. Long ones take several lines; the last has no newline.

    Empty if the launch has no names.
    """
    lines: list[str] = []
    for name, value in workload.statements().items():
        pair = f" {name}={value}"
        if not lines or len(lines[-1]) + len(pair) > _WIDTH:
            lines.append(_MARK)
        lines[-1] += pair
    return "\n".join(lines)
