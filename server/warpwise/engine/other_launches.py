"""Whether a kernel may be launched from a file that an edit does not reach."""

import os
from pathlib import Path

from warpwise.project import scanning
from warpwise.project.index import Index, index_of
from warpwise.project.listing import HEADER_SUFFIXES, MAX_FILES, absolute, checkout_of, list_files, nearest, root_of
from warpwise.rewrites.rewrite import Subject

_MOST_NAMED = 3


def has_unseen_launches(subject: Subject, workspace: str | None) -> bool:
    """Whether some file is known to use the kernel beyond the subject's workloads. A prototype is no use."""
    index, name = _project(subject, workspace)[1], subject.kernel.name
    declarers = index.declaring_kernel(name)
    users = _unchecked_users(index, subject)
    return any(path not in declarers or scanning.uses_function(index.code(path), name) for path in users)


def files_that_may_launch(subject: Subject, workspace: str | None) -> str | None:
    """Those whose launches are not among the subject's workloads, in the workspace or the checkout around it."""
    path = absolute(subject.kernel.path)
    root, index = _project(subject, workspace)
    if users := sorted(os.path.relpath(each, root) for each in _unchecked_users(index, subject)):
        return ", ".join(users[:_MOST_NAMED]) + " and more" * (len(users) > _MOST_NAMED)
    if path.endswith(HEADER_SUFFIXES) and not index.contexts(index.listing.spelling(path)):
        return "the files that include this one"
    return None if index.listing.is_complete else f"other files (there are over {MAX_FILES:,} to look through)"


def _project(subject: Subject, workspace: str | None) -> tuple[str, Index]:
    path = absolute(subject.kernel.path)
    root = min(root_of(path, workspace), checkout_of(path) or path, key=len)
    index = index_of(list_files(root, str(Path(path).parent)), subject.source.texts, waits=True)
    assert index is not None
    return root, index


def _unchecked_users(index: Index, subject: Subject) -> list[str]:
    name, spelling = subject.kernel.name, index.listing.spelling
    home = spelling(subject.kernel.path)
    sources = {each.source: each.kernel for each in subject.workloads}
    sites = {(each.source, each.site.node.start_byte) for each in subject.workloads if each.site}
    checked = {
        spelling(source.path)
        for source, kernel in sources.items()
        if all((source, site.node.start_byte) in sites for site in source.launches_of(kernel))
    }
    in_sight = {spelling(each.path) for source in sources for each in (source, *source.headers)}
    with_kernel = in_sight | index.compiled_with([home])
    definers = [each for each in index.defining_kernel(name) if each != home]
    with_namesake = index.compiled_with(definers) if definers else set()
    declarers = index.declaring_kernel(name)
    with_prototype = index.compiled_with(declarers)
    names = index.names_for(name, home, lambda path: path not in definers)

    def may_launch(path: str) -> bool:
        code = index.code(path)
        is_used = any(scanning.uses_function(code, each) for each in names[path])
        if path in with_kernel:
            return is_used
        if path in with_namesake or home not in nearest([home, *definers], path):
            return False
        return path in declarers or scanning.launches(code, name) or (is_used and path in with_prototype)

    return [path for path in names if path not in checked and may_launch(path)]
