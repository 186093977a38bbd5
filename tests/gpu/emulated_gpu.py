"""A GPU for tests on machines that have none. `emulated_driver.py` is its other half, in the worker.

    emulated_gpu.script(rules=[{"block": [32, 8, 1], "us": 40}], us=120)
    Gpu(emulated_gpu.choice).measure(...)            # or a subprocess, with the driver `emulated_gpu.driver`

The fixture puts `environment` into `os.environ`, so subprocesses inherit it. The driver reads the script at each call.

| Key of the script | Default | Meaning |
| --- | --- | --- |
| `us`, `us_per_block` | 100, 0 | A launch's cold time is `us + us_per_block * blocks` |
| `warm_share` | 0.8 | The warm time over the cold one |
| `noise` | 0 | The standard deviation of each time, as a share of it |
| `hang`, `crash`, `fault`, `wrong` | false | The kernel runs while this is set; kills the worker; makes an illegal
  access; spoils the first word that it changes |
| `restless` | false | Each run spoils that word in another way, like atomics whose order matters |
| `emulate` | true | False leaves memory alone, so that launches too large for the emulator can be compared |
| `rules` | none | Each overrides the keys above for the launches that it matches; the first to give a key wins |
| `busy` | false | True, or `[first, last]` among the kernel's launches: another process takes 60% of the GPU |
| `display`, `free_bytes`, `version`, `gpus`, `name`, `attributes` | an idle H200 | What the driver reports |
| `allocations_fail` | false | Memory runs out although it was reported free |
| `wait_speed` | 20 | How much faster than real time the worker's waits for a hung kernel or a busy GPU pass |

A rule matches by any of `ptx` (text in it), `symbol` (text in it), `grid`, `block`, `shared_bytes`, and `integers`
(argument position, as a string, to value).

The emulator takes launches of up to 64 MB and a few seconds' work. Larger ones can be measured, but comparing them
raises `UnsupportedError` unless `emulate` is false.
"""

import json
import os

import pytest

from tests.corpus import ROOT
from tests.gpu.emulated_driver import FOLDER_VARIABLE
from warpwise.gpu.local import GpuChoice


class EmulatedGpu:
    driver = "emulated"
    choice = GpuChoice(driver)

    def __init__(self, folder):
        self._folder = folder
        package = folder / "emulated_gpu-1.dist-info"
        package.mkdir()
        (package / "METADATA").write_text("Metadata-Version: 2.1\nName: emulated-gpu\nVersion: 1\n")
        entry = f"{self.driver} = tests.gpu.emulated_driver:from_environment"
        (package / "entry_points.txt").write_text(f"[warpwise.drivers]\n{entry}\n")
        (folder / "log").touch()
        self.script()
        search_path = os.pathsep.join(filter(None, [str(folder), str(ROOT), os.environ.get("PYTHONPATH")]))
        # The GPU's lock lies in TMPDIR, so each emulated GPU has its own.
        self.environment = {FOLDER_VARIABLE: str(folder), "PYTHONPATH": search_path, "TMPDIR": str(folder)}

    def script(self, **script):
        """Replaces the whole script."""
        draft = self._folder / "script.draft"
        draft.write_text(json.dumps(script))
        draft.replace(self._folder / "script.json")

    def runs(self):
        """The untimed launches so far, each with `symbol`, `grid`, `block` and `pid`. A measurement makes one."""
        return [json.loads(line) for line in (self._folder / "log").read_text().splitlines()]


@pytest.fixture
def emulated_gpu(tmp_path_factory, monkeypatch):
    gpu = EmulatedGpu(tmp_path_factory.mktemp("gpu"))
    for name, value in gpu.environment.items():
        monkeypatch.setenv(name, value)
    return gpu
