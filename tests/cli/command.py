"""The real command line, in a process of its own."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Done:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


def warpwise(*arguments, cwd=None, environment=None):
    command = [sys.executable, "-m", "warpwise", *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=os.environ | (environment or {}), capture_output=True, timeout=600)
    out, err = (stream.decode(errors="surrogateescape") for stream in (done.stdout, done.stderr))
    assert "Traceback" not in err and "internal error" not in err, err
    return Done(done.returncode, out, err)
