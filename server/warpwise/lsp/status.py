"""The `warpwise/status` notification: the device, the model and the background work."""

from collections.abc import Iterator
from contextlib import contextmanager

from warpwise.domain.device import Device
from warpwise.engine.model_state import model_state
from warpwise.engine.offers import SearchOptions
from warpwise.gpu.catalogue import DEVICES
from warpwise.lsp.editor import Editor


class Status:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._facts: dict[str, object] = {}
        self._work: list[str] = []
        self._sent: dict[str, object] = {}

    def describe(self, device: Device, is_local: bool, options: SearchOptions) -> None:
        """Nothing is sent before the first call."""
        if self._editor.is_extended:
            self._facts = {
                "device": {"key": device.key, "name": device.name, "isLocal": is_local},
                "devices": [
                    {"key": each.key, "name": each.name, "architecture": each.architecture} for each in DEVICES
                ],
                "model": _model(options),
            }
            self._send()

    @contextmanager
    def working(self, activity: str) -> Iterator[None]:
        self._work.append(activity)
        self._send()
        try:
            yield
        finally:
            self._work.remove(activity)
            self._send()

    def _send(self) -> None:
        status = {**self._facts, "work": list(dict.fromkeys(self._work))}
        if self._facts and status != self._sent:
            self._sent = status
            self._editor.show_status(status)


def _model(options: SearchOptions) -> dict[str, str | None]:
    state, place = model_state(options)
    return {"state": state, "path": place}
