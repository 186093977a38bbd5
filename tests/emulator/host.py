"""Runs one piece of C++ for each thread, on the emulator and compiled for the host."""

import ctypes
import shutil
import subprocess

from tests.conftest import require
from tests.emulator.kernels import TYPES, run

_HOST = """
#include <fenv.h>
#include <math.h>
#include <string.h>
#define __device__
#define __noinline__
{before}
extern "C" void k({parameters}) {{ for (int i = 0; i < {threads}; i++) [&] {{ {body} }}(); }}
"""
_FLAGS = ("-shared", "-fPIC", "-O0", "-w", "-fwrapv", "-ffp-contract=off", "-frounding-math")


def on_host(folder, body, threads, before="", **arrays):
    compiler = shutil.which("g++")
    require(compiler, "g++ is not on PATH")
    parameters = ", ".join(f"{TYPES[array.dtype.name][1]}* {name}" for name, array in arrays.items())
    (folder / "k.cpp").write_text(_HOST.format(before=before, parameters=parameters, threads=threads, body=body))
    subprocess.run([compiler, *_FLAGS, "k.cpp", "-o", "k.so"], cwd=folder, check=True)
    results = {name: array.copy() for name, array in arrays.items()}
    ctypes.CDLL(str(folder / "k.so")).k(*(ctypes.c_void_p(array.ctypes.data) for array in results.values()))
    return results


def on_emulator(body, threads, before="", **arrays):
    return run(body, before=before, grid=threads // 64, block=64, **arrays)
