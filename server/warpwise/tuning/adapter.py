"""A LoRA adapter on a model's top layers, and its file for llama.cpp."""

from collections.abc import Sequence
from math import sqrt
from pathlib import Path

import gguf
import torch
from torch import Tensor

from warpwise.tuning.transformer import MATRICES, Transformer

_RANK = 8
# The layers below are run once and not in every epoch, and never sit in memory together.
_TUNED_SHARE = 5


def first_tuned_layer(model: Transformer) -> int:
    return model.depth - max(model.depth // _TUNED_SHARE, 1)


class Adapter:
    """It begins by changing nothing."""

    def __init__(self, model: Transformer) -> None:
        self._model, seeded = model, torch.Generator().manual_seed(0)
        self._layers = {number: model.layer(number) for number in range(first_tuned_layer(model), model.depth)}

        def factors(matrix: Tensor) -> tuple[Tensor, Tensor]:
            rows, columns = matrix.shape
            down, up = torch.randn(_RANK, columns, generator=seeded) / sqrt(columns), torch.zeros(rows, _RANK)
            return down.to(matrix.device).requires_grad_(), up.to(matrix.device).requires_grad_()

        self._loras = {
            number: {name: factors(layer[f"{name}.weight"]) for name in MATRICES}
            for number, layer in self._layers.items()
        }
        self.parameters = [each for lora in self._loras.values() for pair in lora.values() for each in pair]

    def logits(self, hidden: Tensor, labels: Sequence[int]) -> Tensor:
        """`hidden` is what enters the first tuned layer."""
        hidden = hidden.to(self._model.processor.device, self._model.processor.type)
        for number, layer in self._layers.items():
            hidden = self._model.through(layer, hidden, self._loras[number], only_last=number == self._model.depth - 1)
        return self._model.logits(hidden, labels)

    def export(self, path: Path) -> None:
        writer = gguf.GGUFWriter(path, self._model.architecture)
        writer.add_type(gguf.GGUFType.ADAPTER)
        writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
        # llama.cpp scales by alpha over the rank.
        writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, _RANK)
        for number, lora in self._loras.items():
            for name, pair in lora.items():
                for letter, factor in zip("ab", pair, strict=True):
                    writer.add_tensor(f"blk.{number}.{name}.weight.lora_{letter}", factor.detach().cpu().numpy())
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
