"""Memory for a sequence's temporaries, which is allocated before any timing."""

from warpwise.domain.sequence import Allocation, LaunchSequence, Release
from warpwise.gpu.filling import size_bytes


def pooled(sequence: LaunchSequence) -> list[tuple[int, list[str]]]:
    """The bytes of each piece of memory, and the temporaries that use it in turn."""
    sizes = {each.name: size_bytes(each) for each in sequence.temporaries}
    users: list[list[str]] = []
    places: dict[str, list[str]] = {}
    idle: list[list[str]] = []
    for action in (each.action for each in sequence.operations):
        if isinstance(action, Allocation):
            if not idle:
                users.append([])
            places[action.target.name] = idle.pop() if idle else users[-1]
            places[action.target.name].append(action.target.name)
        elif isinstance(action, Release) and action.target.name in places:
            idle.append(places.pop(action.target.name))
    placed = {name for names in users for name in names}
    users += [[name] for name in sizes if name not in placed]
    return [(max(sizes[name] for name in names), names) for names in users]
