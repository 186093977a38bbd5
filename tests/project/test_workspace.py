"""Kernels, their launches and their constants in different files."""

from dataclasses import replace

import pytest

from warpwise.domain.errors import CompileError, InputError
from warpwise.engine.loading import flags_of, index_workspace, outline, points_of, source_of, workloads_at
from warpwise.engine.requests import Request
from warpwise.gpu.catalogue import device_named
from warpwise.project import listing, summaries

KERNEL = (
    "__global__ void fill(float* x, int n) { int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) x[i] = 1; }\n"
)
PROTOTYPE = "__global__ void fill(float* x, int n);\n"


def launch(block, name="run", kernel="fill"):
    return f"void {name}() {{ float* x; cudaMalloc(&x, 4096); {kernel}<<<1024 / {block}, {block}>>>(x, 1024); }}\n"


def request_in(root, files, **fields):
    """For the first of the files."""
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    name, text = next(iter(files.items()))
    return Request(str(root / name), text, device_named("h200"), workspace=str(root), **fields)


def launches(request):
    points = points_of(workloads_at(request, 0))
    return [(point.workload.source.path.rpartition("/")[2], point.launch.block[0]) for point in points]


def test_a_header_is_compiled_with_what_its_includer_declares_and_launched_from_each(tmp_path):
    header = "template <class T> __global__ void fill(T* x, int n) { x[threadIdx.x] = VALUE + real(n); }"
    before = '#define VALUE 3\ntypedef float real;\n#include "lib/fill.cuh"\n'
    request = request_in(
        tmp_path / "a b\xe9",
        {
            "include/lib/fill.cuh": header,
            "src/a.cu": before + "#define GO(T) fill<T><<<8, 128>>>(x, 1024)\nvoid run(float* x) { GO(float); }",
            "src/b.cu": before + launch(64),
            "src/unrelated.cu": KERNEL + launch(32),
        },
    )
    assert launches(request) == [("a.cu", 128), ("b.cu", 64)]
    assert {each.kernel.path for each in workloads_at(request, 0)} == {request.path}
    assert [(str(flag), flag.origin) for flag in flags_of(request)] == [
        (f"-I{request.workspace}/include", "found in the workspace")
    ]


def test_a_file_may_know_the_kernel_only_through_macros(tmp_path):
    macros = "#define START(b) \\\n fill<<<1024 / b, b>>>(x, 1024)\n#define GO START(64)\n"
    files = {"k.cuh": KERNEL + macros, "main.cu": '#include "k.cuh"\nvoid run(float* x) { GO; }'}
    assert launches(request_in(tmp_path, files)) == [("main.cu", 64)]


def test_a_qualifier_may_be_a_macro_in_the_prototype_too(tmp_path):
    files = {"k.cu": KERNEL, "main.cu": PROTOTYPE + launch(64)}
    start = '#define KERNEL extern "C" __global__\n'
    files = {name: start + text.replace("__global__", "KERNEL") for name, text in files.items()}
    assert launches(request_in(tmp_path, files)) == [("main.cu", 64)]


def test_a_prototype_binds_to_the_nearest_definition_that_is_not_static(tmp_path):
    files = {"one/k.cu": KERNEL + launch(256), "one/k.h": PROTOTYPE, "one/main.cu": '#include "k.h"\n' + launch(64)}
    files |= {"two/k.cu": KERNEL, "two/main.cu": PROTOTYPE + launch(32)}
    request = request_in(tmp_path, files)
    assert launches(request) == [("k.cu", 256), ("main.cu", 64)]
    main = replace(request, path=str(tmp_path / "one/main.cu"), text=files["one/main.cu"])
    assert launches(main) == [("main.cu", 64), ("k.cu", 256)]
    assert launches(replace(request, text=f"static {request.text}")) == [("k.cu", 256)]


def test_buffers_win_over_the_disk_and_the_disk_is_followed(tmp_path):
    main = '#include "size.h"\n#include "k.cuh"\n' + launch("BLOCK")
    request = request_in(tmp_path, {"k.cuh": KERNEL, "main.cu": main, "size.h": "#define BLOCK 64"})
    assert launches(request) == [("main.cu", 64)]
    buffers = {f"{tmp_path}/./size.h": "#define BLOCK 32", str(tmp_path / "new.cu"): '#include "k.cuh"\n' + launch(8)}
    assert launches(replace(request, buffers=buffers)) == [("main.cu", 32), ("new.cu", 8)]
    (tmp_path / "size.h").write_text("#define BLOCK 128")
    assert launches(request) == [("main.cu", 128)]


def test_a_constant_may_have_its_value_in_another_file(tmp_path):
    files = {
        "k.cu": "extern const int BLOCK;\n" + KERNEL + launch("BLOCK"),
        "sizes.cpp": "extern const int BLOCK = 64;",
    }
    assert launches(request_in(tmp_path, files)) == [("k.cu", 64)]


def test_the_callers_of_a_host_function_are_found(tmp_path):
    files = {
        "k.cu": KERNEL + launch(64),
        "api.h": "void run();",
        "main.cpp": '#include "api.h"\nint main() { run(); }',
        "own.cpp": "static void run() {}\nint main() { run(); }",
    }
    source = source_of(request_in(tmp_path, files))
    (caller,) = source.callers_of("run")
    assert caller.path.endswith("main.cpp")
    assert source in caller.headers


def test_a_stated_shape_wins_over_launches_elsewhere(tmp_path):
    files = {"k.cu": "// warpwise: n=512 grid=4 block=128\n" + KERNEL, "main.cu": PROTOTYPE + launch(64)}
    assert launches(request_in(tmp_path, files)) == [("k.cu", 128)]


def test_a_comment_may_name_what_only_one_of_the_launching_files_has(tmp_path):
    def host(name):
        return f"void run_{name}(float* x, int {name}) {{ fill<<<{name}, 64>>>(x, 64 * {name}); }}"

    files = {"k.cu": KERNEL + host("rows"), "main.cu": PROTOTYPE + host("tiles")}
    request = request_in(tmp_path, files)

    def grids(comment):
        workloads = workloads_at(replace(request, text=f"// warpwise: {comment}\n{request.text}"), 0)
        return [point.launch.grid[0] for point in points_of(workloads)]

    assert grids("rows=3 tiles=5") == [3, 5]
    assert len(grids("rows=3")) == 2
    with pytest.raises(InputError, match=r"k\.cu:1: .*depend on cols; its names are rows, tiles"):
        grids("cols=3")


def test_of_two_headers_that_differ_neither_is_guessed(tmp_path):
    text = '#include <mpi.h>\n#include "size.h"\n__global__ void fill(float* x, int n) { x[0] = SIZE; }\n' + launch(64)
    request = request_in(tmp_path, {"src/k.cu": text, "a/size.h": "#define SIZE 1", "b/size.h": "#define SIZE 2"})
    with pytest.raises(CompileError, match=r"SIZE.*size\.h.*include_dirs"):
        launches(request)
    assert launches(replace(request, include_dirs=(str(tmp_path / "b"),))) == [("k.cu", 64)]


def test_an_editor_does_not_wait_for_the_index_and_gets_it_from_another_process(tmp_path, empty_home):
    files = {"k.cu": KERNEL + launch(256), "main.cu": PROTOTYPE + launch(64), "big.h": "int x;\n" * 200_000}
    request = request_in(tmp_path, files, waits_for_index=False)
    assert launches(request) == [("k.cu", 256)]
    assert index_workspace(request) == 3
    summaries._summaries.cache_clear()
    assert launches(request) == [("k.cu", 256), ("main.cu", 64)]
    for cache in (empty_home / "index").iterdir():
        cache.write_bytes(b"\x93damaged")
    summaries._summaries.cache_clear()
    assert launches(replace(request, text=KERNEL)) == [("main.cu", 64)]


def test_a_workspace_past_the_limit_narrows_to_the_files_nearby(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "MAX_FILES", 4)
    far = {f"far/{number}.cu": PROTOTYPE + launch(32) for number in range(5)}
    request = request_in(tmp_path, {"near/src/k.cu": KERNEL, "near/main.cu": PROTOTYPE + launch(64), **far})
    assert launches(request) == [("main.cu", 64)]


def test_includes_in_a_circle_and_unreadable_neighbours_do_no_harm(tmp_path):
    files = {
        "a.cuh": '#pragma once\n#include "b.cuh"\n' + KERNEL + launch(64),
        "b.cuh": '#pragma once\n#include "a.cuh"',
    }
    request = request_in(tmp_path, files)
    (tmp_path / "wide.cu").write_text('#include "a.cuh"', encoding="utf-16")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "gone.cu").symlink_to(tmp_path / "nothing")
    assert [kernel.name for kernel in outline(request, None).kernels] == ["fill"]
    assert launches(request) == [("a.cuh", 64)]
