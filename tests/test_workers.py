import asyncio
import os
import subprocess
import sys
import threading
import time

import psutil
import pytest

from tests.corpus import ROOT
from warpwise.domain.errors import CompileError, WorkerError
from warpwise.domain.launch import Buffer, Fill, Launch
from warpwise.workers.background import BackgroundWorker
from warpwise.workers.worker import Worker


def echo(value):
    os.write(1, b"noise on descriptor 1\n")
    return value


def count_to(limit, report):
    for number in range(limit):
        report(number)


def refuse():
    raise CompileError("expected a ;", "a.cu", 3)


@pytest.fixture
def worker(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    with Worker("test") as worker:
        yield worker


def test_plain_data_comes_back_equal_despite_noise_on_stdout(worker):
    launch = Launch("k", (1, 2, 3), (4, 5, 6), 0, (Buffer("caf\udce9", "float", None, "in", Fill("uniform", -1.5)),))
    assert worker.call(echo, {"launches": [launch], 3: b"\0"}) == {"launches": [launch], 3: b"\0"}


def test_callbacks_run_in_the_parent(worker):
    seen = []
    worker.call(count_to, 3, seen.append)
    assert seen == [0, 1, 2]


def test_an_error_keeps_its_class_and_place_and_the_child_lives(worker):
    child = worker.call(os.getpid)
    with pytest.raises(CompileError, match=r"^a\.cu:3: expected a ;$"):
        worker.call(refuse)
    assert worker.call(os.getpid) == child


def test_a_hang_is_killed_and_the_next_call_works(worker):
    child = worker.call(os.getpid)
    with pytest.raises(WorkerError, match="stopped after 1 s"):
        worker.call(time.sleep, 60, limit_s=1)
    assert not psutil.pid_exists(child)
    assert worker.call(echo, 1) == 1


def test_a_crash_is_reported_and_the_next_call_works(worker):
    with pytest.raises(WorkerError, match="exit status 7"):
        worker.call(os._exit, 7)
    assert worker.call(echo, 1) == 1


def test_another_thread_can_stop_a_call(worker):
    worker.call(os.getpid)
    threading.Timer(0.1, worker.stop).start()
    with pytest.raises(WorkerError, match="ended"):
        worker.call(time.sleep, 60)


def test_an_idle_background_worker_is_stopped_and_starts_again():
    async def scenario():
        worker = BackgroundWorker("test", idle_s=0.1)
        first = await worker.call(os.getpid, limit_s=60)
        async with asyncio.timeout(60):
            while psutil.pid_exists(first):
                await asyncio.sleep(0.05)
        assert await worker.call(os.getpid, limit_s=60) != first
        worker.stop()

    asyncio.run(scenario())


def test_a_busy_child_ends_with_its_parent():
    script = (
        "import os, time; from warpwise.workers.worker import Worker; worker = Worker('test');"
        "print(worker.call(os.getpid), flush=True); worker.call(time.sleep, 60)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    deadline = time.monotonic() + 10
    with pytest.raises(psutil.NoSuchProcess):
        while time.monotonic() < deadline:
            if child.status() == psutil.STATUS_ZOMBIE:
                raise psutil.ZombieProcess(child.pid)
            time.sleep(0.05)
