"""The forward pass of a Llama or Qwen2 GGUF in torch, one layer at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gguf
import torch
from torch import Tensor
from torch.nn import functional

from warpwise.domain.errors import UnsupportedError

MATRICES = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
# Llama's files pair neighbouring elements of a head for the rotation. Qwen2's pair its two halves.
_PAIRS_NEIGHBOURS = {"llama": True, "qwen2": False}
_DEFAULT_ROPE_BASE = 10_000.0

Layer = Mapping[str, Tensor]
"""By the names that follow `blk.N.` in the file."""
Lora = Mapping[str, tuple[Tensor, Tensor]]
"""For a layer's matrices, the two factors of what is added to each."""


@dataclass(frozen=True)
class Processor:
    device: str
    type: torch.dtype


def best_processor() -> Processor:
    if torch.cuda.is_available():
        return Processor("cuda", torch.bfloat16 if torch.cuda.is_bf16_supported() else torch.float32)
    return Processor("cpu", torch.float32)


class Transformer:
    """Weights are dequantised when they are asked for, so the whole model is never in memory at once."""

    def __init__(self, path: str, processor: Processor) -> None:
        self.processor = processor
        self._reader = gguf.GGUFReader(path)
        self._tensors = {each.name: each for each in self._reader.tensors}
        self.architecture: str = self._reader.fields["general.architecture"].contents()
        is_dense = all(f"blk.0.{name}.weight" in self._tensors for name in MATRICES)
        if self.architecture not in _PAIRS_NEIGHBOURS or not is_dense:
            remedy = "`--epochs 0` calibrates any model without training it"
            raise UnsupportedError(f"only dense Llama and Qwen2 models can be fine-tuned; {remedy}", path)
        self.depth: int = self._setting("block_count")
        self._head_width = self._setting("embedding_length") // self._setting("attention.head_count")
        self._head_width = self._setting("attention.key_length", self._head_width)
        self._epsilon = self._setting("attention.layer_norm_rms_epsilon")
        exponents = torch.arange(0, self._head_width, 2, device=processor.device) / self._head_width
        self._frequencies = self._setting("rope.freq_base", _DEFAULT_ROPE_BASE) ** -exponents
        if "rope_freqs.weight" in self._tensors:
            self._frequencies /= self._tensor("rope_freqs.weight").float()

    def embedded(self, tokens: Sequence[int]) -> Tensor:
        return self._tensor("token_embd.weight", tokens)

    def layer(self, number: int) -> Layer:
        prefix = f"blk.{number}."
        return {name.removeprefix(prefix): self._tensor(name) for name in self._tensors if name.startswith(prefix)}

    def through(self, layer: Layer, hidden: Tensor, lora: Lora, only_last: bool = False) -> Tensor:
        """`hidden` has a row for each token. With `only_last`, the result has one."""

        def times(name: str, rows: Tensor) -> Tensor:
            result = functional.linear(rows, layer[f"{name}.weight"], layer.get(f"{name}.bias"))
            if name in lora:
                down, up = lora[name]
                result = result + functional.linear(functional.linear(rows.float(), down), up).to(result.dtype)
            return result

        first = len(hidden) - 1 if only_last else 0
        normed = self._normed(hidden, layer["attn_norm.weight"])
        query = self._rotated(self._heads(times("attn_q", normed[first:])), first)
        key, value = self._rotated(self._heads(times("attn_k", normed)), 0), self._heads(times("attn_v", normed))
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=not only_last, enable_gqa=True)
        hidden = hidden[first:] + times("attn_output", mixed[0].transpose(0, 1).flatten(1))
        normed = self._normed(hidden, layer["ffn_norm.weight"])
        return hidden + times("ffn_down", functional.silu(times("ffn_gate", normed)) * times("ffn_up", normed))

    def logits(self, hidden: Tensor, labels: Sequence[int]) -> Tensor:
        """Of these tokens, after the last row."""
        head = self._tensor("output.weight" if "output.weight" in self._tensors else "token_embd.weight", labels)
        return functional.linear(self._normed(hidden[-1], self._tensor("output_norm.weight")), head).float()

    def _normed(self, rows: Tensor, weight: Tensor) -> Tensor:
        return functional.rms_norm(rows.float(), weight.shape, weight.float(), self._epsilon).to(rows.dtype)

    def _heads(self, rows: Tensor) -> Tensor:
        return rows.view(len(rows), -1, self._head_width).transpose(0, 1)[None]

    def _rotated(self, heads: Tensor, first: int) -> Tensor:
        """The pairs come out as two halves. Queries and keys are reordered alike, so their products stay the same."""
        positions = torch.arange(first, first + heads.shape[2], device=heads.device)
        angles = positions[:, None] * self._frequencies
        cos, sin = angles.cos().to(heads.dtype), angles.sin().to(heads.dtype)
        x, y = (heads[..., ::2], heads[..., 1::2]) if _PAIRS_NEIGHBOURS[self.architecture] else heads.chunk(2, -1)
        return torch.cat((x * cos - y * sin, x * sin + y * cos), -1)

    def _tensor(self, name: str, rows: Sequence[int] | None = None) -> Tensor:
        stored = self._tensors[name]
        values = gguf.dequantize(stored.data if rows is None else stored.data[list(rows)], stored.tensor_type)
        return torch.tensor(values, device=self.processor.device, dtype=self.processor.type)

    def _setting(self, name: str, default: Any = None) -> Any:
        field = self._reader.get_field(f"{self.architecture}.{name}")
        return field.contents() if field else default
