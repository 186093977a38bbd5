"""A real model that is small enough to test with, downloaded and converted once for each user."""

import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.utils import WeakFileLock
from platformdirs import user_cache_path

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


def cached_small_model():
    cache = user_cache_path("warpwise-tests", ensure_exists=True)
    model = cache / "smollm2-135m-instruct-q8_0.gguf"
    with WeakFileLock(cache / "model.lock"):
        if not model.exists():
            with tempfile.TemporaryDirectory(dir=cache) as folder:
                download(folder)
                converted = Path(folder, model.name)
                converter = Path(__file__).with_name("smollm_to_gguf.py")
                subprocess.run([sys.executable, converter, folder, converted], check=True)
                converted.replace(model)
    return model


def download(folder):
    try:
        for name in FILES:
            hf_hub_download(REPOSITORY, name, local_dir=folder)
    except Exception as error:
        raise ConnectionError(f"{REPOSITORY} cannot be downloaded: {error}") from error
