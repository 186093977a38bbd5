"""The commands that choose what a kernel's forecast is for."""

from lsprotocol import types

from warpwise.domain.errors import InputError
from warpwise.engine import jobs, wording
from warpwise.engine.reports import KernelReport
from warpwise.lsp.session import Session
from warpwise.lsp.text import Text


async def set_workload(session: Session, target: object, _token: types.ProgressToken | None) -> None:
    snapshot, kernel, launch = await session.find_launch(target)
    if wording.is_from_spec(launch):
        raise InputError(
            f"the sizes of {kernel.name} come from warpwise.toml, which wins over a comment; set them there"
        )
    request = session.request_now(snapshot)
    edit, line = await session.documents.ask(jobs.state_workload, request, kernel.position, launch.ordinal)
    if edit.before == edit.after:
        session.editor.tell(f"The comment above {kernel.name} already states its workload. Change the values there.")
    elif not await session.files.apply([edit], f"Set the workload of {kernel.name}"):
        return
    end = Text(edit.after, session.editor.encoding).line_range(line).end
    session.editor.reveal(session.files.uri_of(edit.path), types.Range(end, end))


async def select_launch(session: Session, target: object, _token: types.ProgressToken | None) -> None:
    """Without a `launch`, which counts from 1, it goes on to the next."""
    snapshot, kernel, shown = await session.find_launch(target)
    report = snapshot.report_of(kernel)
    numbers = [each.ordinal + 1 for each in report.launches] if isinstance(report, KernelReport) else []
    following = next((each for each in numbers if each > shown.ordinal + 1), numbers[0])
    number = target.get("launch", following) if isinstance(target, dict) else following
    if number not in numbers:
        raise InputError(f"{kernel.name} has no launch {number}; it has: {', '.join(map(str, numbers))}")
    snapshot.choices[snapshot.key_of(kernel)] = number - 1
    session.documents.memories[snapshot.uri].record(snapshot, kernel, snapshot.results[kernel.position])
    session.editor.refresh()
