"""How long a model goes on computing after Ctrl-C.

usage: python -m benchmarks.model_cancel --model GGUF

It starts `warpwise optimize`, interrupts it at several moments of the model's turn, and waits for all its processes.
"""

import signal
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path

import psutil

from tests.engine.test_model_search import COUNT, interruptible

DELAYS_S = (0.1, 0.5, 1, 2, 4)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def seconds_to_stop(path, model, delay_s):
    command = [sys.executable, "-m", "warpwise", "optimize", path, "--model", model, "--budget", "3600", "--progress"]
    with interruptible(command, stderr=subprocess.DEVNULL) as search:
        next(line for line in search.stdout if "The model is writing" in line)
        time.sleep(delay_s)
        workers, began = psutil.Process(search.pid).children(recursive=True), time.monotonic()
        search.send_signal(signal.SIGINT)
        while any(map(is_alive, workers)):
            time.sleep(0.005)
        return time.monotonic() - began


def main():
    parser = ArgumentParser(usage=__doc__)
    parser.add_argument("--model", required=True)
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "count.cu")).write_text(COUNT)
        times = [seconds_to_stop(path, model, delay_s) for delay_s in DELAYS_S]
    print(f"longest of {len(times)}: {max(times):.2f} s")


if __name__ == "__main__":
    main()
