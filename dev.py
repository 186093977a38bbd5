#!/usr/bin/env python3
"""Runs a command in the project's locked environment, and makes that environment first if it is not there.

    python3 dev.py warpwise optimize examples/matmul.cu
    python3 dev.py pytest

Options before the command go to `uv run`, as in `python3 dev.py --extra model warpwise doctor`.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
TOOLS = ROOT / ".tools" / "uv"
SCRIPTS = TOOLS / ("Scripts" if os.name == "nt" else "bin")


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    if not any(SCRIPTS.glob("uv*")):
        venv.create(TOOLS, with_pip=True)
        if status := subprocess.call([SCRIPTS / "python", "-m", "pip", "install", "--quiet", "uv>=0.13,<1"]):
            return status
    # Without cached bytecode, each of warpwise's worker processes takes a second longer to start.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [str(SCRIPTS / "uv"), "run", "--frozen", "--project", str(ROOT), *sys.argv[1:]]
    if os.name == "posix":
        # Leaves no parent behind to catch Ctrl-C.
        os.execv(command[0], command)
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main())
