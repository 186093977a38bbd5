import json
import subprocess
import sys

from tests.corpus import ROOT


def test_the_timing_benchmark_fails_times_that_are_off(emulated_gpu, tmp_path):
    times = tmp_path / "times.jsonl"
    rows = [{"id": "saxpy/0.cu@check", "cold_us": 102}, {"id": "gemv/0.cu@check", "cold_us": 80}]
    times.write_text("\n".join(map(json.dumps, rows)))
    command = [sys.executable, "-m", "benchmarks.gpu_timing", times, "--driver", emulated_gpu.driver]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert "1 of 2 launches within 5%" in done.stdout
    assert "worst 25.0%" in done.stdout
    assert done.returncode == 1
