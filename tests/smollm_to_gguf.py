"""Convert a downloaded SmolLM2 folder (one BF16 shard) to a Q8_0 GGUF. Needs only the `gguf` package.

usage: smollm_to_gguf.py MODEL_DIR OUT.gguf
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np

folder = Path(sys.argv[1])
config, tokenizer, chat = (
    json.loads((folder / name).read_text()) for name in ("config.json", "tokenizer.json", "tokenizer_config.json")
)
heads, kv_heads, layers = (config[f"num_{key}"] for key in ("attention_heads", "key_value_heads", "hidden_layers"))

writer = gguf.GGUFWriter(sys.argv[2], "llama")
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_block_count(layers)
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(heads)
writer.add_head_count_kv(kv_heads)
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_rope_freq_base(config["rope_theta"])
writer.add_rope_dimension_count(config["hidden_size"] // heads)

vocabulary = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(vocabulary)
writer.add_token_types(
    [gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in range(len(vocabulary))]
)
writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]])
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_add_bos_token(False)
writer.add_chat_template(chat["chat_template"])

raw = np.memmap(folder / "model.safetensors", np.uint8, "r")
body = 8 + int.from_bytes(raw[:8].tobytes(), "little")
names, q8 = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers), gguf.GGMLQuantizationType.Q8_0
for name, entry in json.loads(raw[8:body].tobytes()).items():
    if name == "__metadata__":
        continue
    start, end = entry["data_offsets"]
    bits = np.array(raw[body + start : body + end]).view(np.uint16).astype(np.uint32) << 16
    weights = bits.view(np.float32).reshape(entry["shape"])
    if rotary := heads if "q_proj" in name else kv_heads if "k_proj" in name else 0:  # llama.cpp interleaves RoPE pairs
        weights = weights.reshape(rotary, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
    target = names.get_name(name, try_suffixes=(".weight",))
    if weights.ndim == 1:
        writer.add_tensor(target, weights)
    else:
        writer.add_tensor(target, gguf.quantize(weights, q8), raw_dtype=q8)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
