"""The training loop. It keeps checkpoints in a folder, and goes on from those that it finds there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from random import Random
from time import monotonic
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from warpwise.domain.errors import InputError, UnavailableError
from warpwise.gpu.quiet import between_timings
from warpwise.model.runtime import thread_count
from warpwise.tuning.adapter import Adapter, first_tuned_layer
from warpwise.tuning.transformer import Transformer, best_processor

_BATCH = 4
_LEARNING_RATE = 3e-3
_WARM_UP_STEPS = 3
_LONGEST_GRADIENT = 1.0
_CHECKPOINT_S = 30.0
_READING_SHARE = 0.5

Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class Example:
    prompt: Sequence[int]
    label: int
    """A position among the labels."""


@dataclass(frozen=True)
class Trained:
    adapter: Adapter
    hidden: Sequence[Tensor]
    """For each example, what enters the first tuned layer."""
    losses: Sequence[float]
    """Of each step."""
    device: str


def fine_tune(
    path: str, examples: Sequence[Example], labels: Sequence[int], epochs: int, folder: Path, on_progress: Progress
) -> Trained:
    """`folder` must hold no checkpoint of other arguments."""
    torch.set_num_threads(thread_count())
    try:
        model = Transformer(path, best_processor())
        hidden = _read(model, examples, folder / "hidden.pt", on_progress)
        adapter = Adapter(model)
        losses = _descend(adapter, hidden, examples, labels, epochs, folder / "adapter.pt", on_progress)
    except torch.OutOfMemoryError:
        remedy = "use a smaller model, or set CUDA_VISIBLE_DEVICES empty to train on the CPU"
        raise UnavailableError(f"the GPU has too little memory for this; {remedy}", path) from None
    return Trained(adapter, hidden, losses, model.processor.device)


@torch.no_grad()
def _read(model: Transformer, examples: Sequence[Example], checkpoint: Path, on_progress: Progress) -> list[Tensor]:
    """Every example goes through one frozen layer before the next layer is loaded."""
    done, hidden = _load(checkpoint) or (0, [model.embedded(each.prompt).cpu() for each in examples])
    depth, saved_at = first_tuned_layer(model), monotonic()
    for number in range(done, depth):
        on_progress(f"reading the pairs, layer {number + 1} of {depth}", _READING_SHARE * number / depth)
        layer = model.layer(number)
        for at, each in enumerate(hidden):
            with between_timings():
                hidden[at] = model.through(layer, each.to(model.processor.device, model.processor.type), {}).cpu()
        if number + 1 == depth or monotonic() - saved_at > _CHECKPOINT_S:
            _save((number + 1, hidden), checkpoint)
            saved_at = monotonic()
    return list(hidden)


def _descend(
    adapter: Adapter,
    hidden: Sequence[Tensor],
    examples: Sequence[Example],
    labels: Sequence[int],
    epochs: int,
    checkpoint: Path,
    on_progress: Progress,
) -> list[float]:
    optimizer = torch.optim.AdamW(adapter.parameters)
    losses: list[float] = []
    if saved := _load(checkpoint):
        losses, values, state = saved
        optimizer.load_state_dict(state)
        for parameter, value in zip(adapter.parameters, values, strict=True):
            parameter.data.copy_(value)
    order = [at for epoch in range(epochs) for at in Random(epoch).sample(range(len(examples)), len(examples))]
    steps = ceil(len(order) / _BATCH)
    for step in range(len(losses), steps):
        batch, total = order[step * _BATCH : (step + 1) * _BATCH], 0.0
        optimizer.zero_grad()
        for at in batch:
            with between_timings():
                loss = -functional.log_softmax(adapter.logits(hidden[at], labels), 0)[examples[at].label] / len(batch)
                torch.autograd.backward(loss)
                total += loss.item()
        torch.nn.utils.clip_grad_norm_(adapter.parameters, _LONGEST_GRADIENT)
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min((step + 1) / _WARM_UP_STEPS, 1) * (1 - step / steps)
        optimizer.step()
        losses.append(total)
        _save((losses, [each.detach() for each in adapter.parameters], optimizer.state_dict()), checkpoint)
        fraction = _READING_SHARE + (1 - _READING_SHARE) * (step + 1) / steps
        on_progress(f"step {step + 1} of {steps}, loss {total:.2f}", fraction)
    return losses


def _save(content: object, path: Path) -> None:
    unfinished = path.with_suffix(".unfinished")
    try:
        with unfinished.open("wb") as file:
            torch.save(content, file)
        unfinished.replace(path)
    except (OSError, RuntimeError) as error:
        raise InputError(f"cannot write the checkpoint: {error}", str(path)) from None


def _load(path: Path) -> Any:
    return torch.load(path, map_location="cpu", weights_only=True) if path.exists() else None
