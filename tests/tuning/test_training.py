"""Real torch and real llama.cpp, on the same weights."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from tests.conftest import require
from warpwise.model.guide import LABELS
from warpwise.model.local import LocalModel
from warpwise.model.protocol import Message

CHATS = [[Message("system", "Rate it."), Message("user", text)] for text in ("x[i] = 0;", "sync();", "a*b", "// hm")]


@pytest.fixture(autouse=True)
def torch_and_llama_cpp():
    require(find_spec("torch") and find_spec("llama_cpp"), "torch or llama-cpp-python is not installed")


def ignore(message, fraction):
    pass


def centred(logits):
    return np.array(logits) - np.mean(logits)


def test_the_loss_falls_and_llama_cpp_agrees_with_torch(small_model, tmp_path):
    from warpwise.tuning.training import Example, fine_tune

    with LocalModel(small_model) as model:
        prompts, labels = model.tokenized(CHATS, LABELS)
        examples = [Example(prompt, 2 * at) for at, prompt in enumerate(prompts)]
        trained = fine_tune(model.path, examples, labels, 8, tmp_path, ignore)
        assert trained.losses[-1] < trained.losses[0] / 2
        trained.adapter.export(adapter := tmp_path / "adapter.gguf")
        base = model.logits(CHATS[0], LABELS, 300)
        for chat, hidden in zip(CHATS, trained.hidden, strict=True):
            ours = trained.adapter.logits(hidden, labels).tolist()
            # llama.cpp rounds the activations to 8 bits.
            assert centred(model.logits(chat, LABELS, 300, str(adapter))) == pytest.approx(centred(ours), abs=0.3)
        assert abs(centred(model.logits(CHATS[0], LABELS, 300, str(adapter))) - centred(base)).max() > 1
        assert model.logits(CHATS[0], LABELS, 300) == pytest.approx(base, abs=0.3)


def random_model(path, architecture):
    """Ten small layers, with what the 135M model lacks: Qwen2's biases, Llama 3's frequencies, and an output matrix."""
    import gguf

    random, writer = np.random.default_rng(0), gguf.GGUFWriter(path, architecture)
    writer.add_context_length(256)
    writer.add_embedding_length(64)
    writer.add_block_count(10)
    writer.add_feed_forward_length(96)
    writer.add_head_count(4)
    writer.add_head_count_kv(2)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_rope_freq_base(1000.0)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(50)
    layer = {"attn_q": (64, 64), "attn_k": (32, 64), "attn_v": (32, 64), "attn_output": (64, 64), "attn_norm": (64,)}
    layer |= {"ffn_gate": (96, 64), "ffn_up": (96, 64), "ffn_down": (64, 96), "ffn_norm": (64,)}
    shapes = {f"blk.{at}.{name}.weight": shape for at in range(10) for name, shape in layer.items()}
    shapes |= {"token_embd.weight": (50, 64), "output.weight": (50, 64), "output_norm.weight": (64,)}
    if architecture == "qwen2":
        shapes |= {f"blk.{at}.attn_{x}.bias": layer[f"attn_{x}"][:1] for at in range(10) for x in "qkv"}
    else:
        shapes["rope_freqs.weight"] = (8,)
    for name, shape in shapes.items():
        values = random.normal(0, 0.15, shape) if len(shape) == 2 else random.uniform(0.5, 1.5, shape)
        writer.add_tensor(name, values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return str(path)


def random_examples():
    from warpwise.tuning.training import Example

    return [Example(np.random.default_rng(at).integers(0, 50, 20 + at).tolist(), at % 3) for at in range(6)]


@pytest.mark.parametrize("architecture", ["llama", "qwen2"])
def test_each_architecture_matches_llama_cpp(architecture, tmp_path):
    from warpwise.tuning.training import fine_tune

    path, examples = random_model(tmp_path / "model.gguf", architecture), random_examples()
    trained = fine_tune(path, examples, [3, 4, 5], 4, tmp_path, ignore)
    trained.adapter.export(tmp_path / "adapter.gguf")
    program = f"""if True:
        import llama_cpp as llama
        from llama_cpp._internals import LlamaBatch, LlamaContext, LlamaModel
        import ctypes
        model = LlamaModel(path_model={path!r}, params=llama.llama_model_default_params(), verbose=False)
        options = llama.llama_context_default_params()
        options.n_threads = options.n_threads_batch = 1
        context = LlamaContext(model=model, params=options, verbose=False)
        adapter = llama.llama_adapter_lora_init(model.model, {bytes(tmp_path / "adapter.gguf")!r})
        adapters, scales = (llama.llama_adapter_lora_p_ctypes * 1)(adapter), (ctypes.c_float * 1)(1)
        llama.llama_set_adapters_lora(context.ctx, adapters, 1, scales)
        batch = LlamaBatch(n_tokens=64, embd=0, n_seq_max=1, verbose=False)
        batch.set_batch({examples[0].prompt}, 0, False)
        context.decode(batch)
        print(*llama.llama_get_logits_ith(context.ctx, -1)[3:6])
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    ours = trained.adapter.logits(trained.hidden[0], [3, 4, 5]).tolist()
    assert list(map(float, done.stdout.split())) == pytest.approx(ours, abs=0.02)


@pytest.mark.parametrize("stop_at", ["layer 5 ", "step 3 "])
def test_a_stopped_run_goes_on_to_the_same_adapter(stop_at, tmp_path, monkeypatch):
    from warpwise.tuning import training

    def stop(message, fraction):
        if stop_at in message:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "_CHECKPOINT_S", 0)
    given, messages = (random_model(tmp_path / "model.gguf", "qwen2"), random_examples(), [3, 4, 5], 4), []
    for name in ("whole", "stopped"):
        (tmp_path / name).mkdir()
    whole = training.fine_tune(*given, tmp_path / "whole", ignore)
    with pytest.raises(KeyboardInterrupt):
        training.fine_tune(*given, tmp_path / "stopped", stop)
    resumed = training.fine_tune(*given, tmp_path / "stopped", lambda message, _: messages.append(message))
    assert ("layer 5 " if "layer" in stop_at else "step 4 ") in messages[0]
    assert resumed.losses == pytest.approx(whole.losses, abs=1e-5)


def test_another_architecture_is_refused(tmp_path):
    from warpwise.domain.errors import UnsupportedError
    from warpwise.tuning.training import fine_tune

    with pytest.raises(UnsupportedError, match="only dense Llama and Qwen2"):
        fine_tune(random_model(tmp_path / "model.gguf", "gemma"), random_examples(), [3], 1, tmp_path, ignore)
