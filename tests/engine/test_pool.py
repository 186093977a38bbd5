import os
import time
from math import inf

import pytest

from warpwise.domain.errors import WorkerError
from warpwise.engine.pool import Job, OutOfTimeError, Pool


def test_a_hang_is_an_outcome_and_equal_jobs_run_once():
    with Pool(1, Job(os.getpid, (), 60)) as pool:
        first = pool.wait(Job(os.getpid, (), 60), inf, lambda: None)
        with pytest.raises(OutOfTimeError):
            pool.wait(Job(time.sleep, (600,), 0.2), 0, lambda: None)
        assert isinstance(pool.wait(Job(time.sleep, (600,), 0.2), inf, lambda: None), WorkerError)
        assert pool.wait(Job(os.getpid, (), 60), inf, lambda: None) == first
        assert pool.wait(Job(os.getpid, (), 61), inf, lambda: None) != first
