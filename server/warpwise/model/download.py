"""Fetching a model from the Hugging Face hub."""

import hashlib
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, cast

from warpwise.domain.errors import UnavailableError, WarpwiseError
from warpwise.model.catalogue import HubModel
from warpwise.workers.worker import Worker

_SHA256_DIGITS = 64


def download_model(model: HubModel, on_progress: Callable[[int, int], None]) -> Path:
    """`on_progress` gets the bytes done and the total. Raising from it cancels, and the next call resumes."""
    if not model.path.is_file():
        with Worker("download") as worker:
            worker.call(_download, model, str(model.path), on_progress)
    return model.path


def partial_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


def _download(model: HubModel, target: str, on_progress: Callable[[int, int], None]) -> None:
    from huggingface_hub.utils import WeakFileLock, disable_progress_bars  # type: ignore[attr-defined]

    disable_progress_bars()
    path = Path(target)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with WeakFileLock(f"{target}.lock"):
            if not path.is_file():
                _fetch(model, path, on_progress)
    except WarpwiseError:
        raise
    # The errors are those of the hub's HTTP client, which is not the same package in every version.
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"the hub refused with status {status}" if status else str(error) or type(error).__name__
        raise UnavailableError(
            f"cannot download {model.file_name} from {model.repository}: {cause}. "
            "Try again, or get a GGUF model another way and give it to --model or `warpwise model use`"
        ) from None


def _fetch(model: HubModel, path: Path, on_progress: Callable[[int, int], None]) -> None:
    """`hf_hub_download` throws an interrupted download away, so this calls the parts that it is made of."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.file_download import http_get
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    url = hf_hub_url(model.repository, model.file_name)
    metadata = get_hf_file_metadata(url)
    if metadata.size is None or len(metadata.etag or "") != _SHA256_DIGITS:
        raise UnavailableError(f"the hub gave no size and checksum for {model.file_name}")
    partial = partial_path(path)
    with _ReportingFile(partial, metadata.size, on_progress) as file:
        on_progress(file.tell(), metadata.size)
        if file.tell() < metadata.size:
            headers = build_hf_headers()
            http_get(url, cast(BinaryIO, file), resume_size=file.tell(), headers=headers, expected_size=metadata.size)
    with partial.open("rb") as downloaded:
        checksum = hashlib.file_digest(downloaded, "sha256").hexdigest()
    if checksum != metadata.etag:
        partial.unlink()
        raise UnavailableError(f"the download of {model.file_name} was damaged and has been deleted; try again")
    partial.replace(path)


class _ReportingFile(io.FileIO):
    def __init__(self, path: Path, total: int, on_progress: Callable[[int, int], None]) -> None:
        super().__init__(path, "a")
        self._total = total
        self._on_progress = on_progress

    def write(self, chunk: Any, /) -> int:
        written = super().write(chunk)
        self._on_progress(self.tell(), self._total)
        return written
