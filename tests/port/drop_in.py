"""Builds the drop-in wrappers beside their serial originals, and runs both on the same arguments."""

import re
import subprocess
from pathlib import Path

from warpwise.port.drafting import Drafting
from warpwise.port.locating import candidates_in, function_named
from warpwise.port.lowering import lower
from warpwise.source.file import SourceFile, read_source

HERE = Path(__file__).parent


def drafted(path, function):
    source = SourceFile(str(path), read_source(path))
    return Drafting(lower(source, function_named(source, function))).by_analysis().text


def for_the_cpu(text):
    has_barriers = "true" if "__syncthreads" in text else "false"
    return text.replace("<<<", f" * host_runtime::Launch({has_barriers}, ").replace(">>>(", ")(")


def compared(calls, sizes, folder, nvcc=None, port=drafted):
    """`calls` gives, by file and function, C++ arguments over `n` and `m`. With `nvcc` the ports run on the GPU."""
    lines, checks, objects = ['#include "drop_in.h"'], [], []
    for path, functions in calls.items():
        if path.suffix == ".c":
            own = [each.name for each in candidates_in(SourceFile(str(path), read_source(path)))]
            objects.append(f"{path.stem}.o")
            subprocess.run(["gcc", "-c", *(f"-D{name}=serial_{name}" for name in own), path], cwd=folder, check=True)
        else:
            lines.append(f'namespace serial {{\n#include "{path}"\n}}')
        for name, arguments in functions.items():
            text = port(path, name)
            lines.append(f"namespace port_{name} {{\n{text if nvcc else for_the_cpu(text)}\n}}")
            if path.suffix == ".c":
                lines.append(f'extern "C" decltype(port_{name}::{name}) serial_{name};')
            original = f"serial_{name}" if path.suffix == ".c" else f"serial::{name}"
            checks.append(f'compare("{name}", {original}, port_{name}::{name}, {arguments});')
    pairs = ", ".join(f"std::pair({n}, {m})" for n, m in sizes)
    lines += [f"int main() {{ for (auto [n, m] : {{{pairs}}}) {{", *checks, "} return mismatches > 0; }"]
    (folder / "main.cu").write_text("\n".join(lines))
    compiler = [nvcc, "-arch=native"] if nvcc else ["g++", "-w", f"-I{HERE / 'host_runtime'}", "-x", "c++"]
    command = [*compiler, "-std=c++20", f"-I{HERE}", "main.cu", *["-x", "none"] * (not nvcc), *objects, "-o", "main"]
    subprocess.run(command, cwd=folder, check=True)
    done = subprocess.run([folder / "main"], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, re.sub(r".* same\n(?!.*\n\Z)", "", done.stdout) + done.stderr
    return done.stdout.count(" same\n")
