import numpy as np
import pytest

from tests.emulator.kernels import Out, floats, run

HEADERS = ["cuda_fp16.h", "cuda_bf16.h", "mma.h"]


def matrices(*shapes):
    random = np.random.default_rng(0)
    return [floats(random.integers(-4, 5, shape)) for shape in shapes]


@pytest.mark.parametrize(
    ("element", "stored", "total", "shape"),
    [
        ("half", "half", "float", (16, 16, 16)),
        ("half", "half", "half", (32, 8, 16)),
        ("__nv_bfloat16", "__nv_bfloat16", "float", (8, 32, 16)),
        ("signed char", "signed char", "int", (16, 16, 16)),
        ("precision::tf32", "float", "float", (16, 16, 8)),
        ("double", "double", "double", (8, 8, 4)),
    ],
)
def test_wmma(element, stored, total, shape):
    m, n, k = shape
    a, b, c = matrices((m, k), (n, k), (m, n))
    body = f"""using namespace nvcuda::wmma; const int M = {m}, N = {n}, K = {k};
        __shared__ __align__(32) {stored} sa[M * K], sb[N * K]; __shared__ __align__(32) {total} sc[M * N];
        for (int j = t; j < M * K; j += 64) sa[j] = a[j];
        for (int j = t; j < N * K; j += 64) sb[j] = b[j];
        for (int j = t; j < M * N; j += 64) sc[j] = c[j];
        __syncthreads();
        if (t >= 32) {{
            fragment<matrix_a, M, N, K, {element}, row_major> fa; fragment<matrix_b, M, N, K, {element}, col_major> fb;
            fragment<accumulator, M, N, K, {total}> fc;
            load_matrix_sync(fa, sa, K); load_matrix_sync(fb, sb, K); load_matrix_sync(fc, sc, N, mem_row_major);
            mma_sync(fc, fa, fb, fc);
            for (int j = 0; j < fc.num_elements; j++) fc.x[j] += fc.x[j];
            store_matrix_sync(sc, fc, M, mem_col_major);
        }}
        __syncthreads();
        for (int j = t; j < M * N; j += 64) y[j] = sc[j];"""
    y = run(body, headers=HEADERS, block=64, a=a.ravel(), b=b.ravel(), c=c.ravel(), y=Out(m * n, np.float32))["y"]
    assert y.reshape(n, m).T.tolist() == (2 * (a @ b.T + c)).tolist()


def test_mma_on_fragments_from_ldmatrix():
    a, b = matrices((16, 16), (16, 8))
    body = """__shared__ __align__(16) half sa[16][16], sb[16][8]; unsigned p[4], q[2]; float d[4] = {1, 1, 1, 1};
        for (int j = t; j < 256; j += 32) { sa[j / 16][j % 16] = a[j]; if (j < 128) sb[j / 8][j % 8] = b[j]; }
        __syncwarp();
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
            : "=r"(p[0]), "=r"(p[1]), "=r"(p[2]), "=r"(p[3])
            : "r"((unsigned)__cvta_generic_to_shared(&sa[t % 16][t / 16 * 8])));
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.b16 {%0, %1}, [%2];" : "=r"(q[0]), "=r"(q[1]) : "l"(sb[t]));
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
            : "r"(p[0]), "r"(p[1]), "r"(p[2]), "r"(p[3]), "r"(q[0]), "r"(q[1]));
        for (int j = 0; j < 4; j++) y[(t / 4 + j / 2 * 8) * 8 + t % 4 * 2 + j % 2] = d[j];"""
    y = run(body, headers=HEADERS, a=a.ravel(), b=b.ravel(), y=Out(128, np.float32))["y"]
    assert y.reshape(16, 8).tolist() == (a @ b + 1).tolist()


def test_mma_on_bytes():
    a, b = (matrix.astype(np.int8) for matrix in matrices((16, 32), (8, 32)))
    body = """int *p = (int*)a + t / 4 * 8 + t % 4, *q = (int*)b + t / 4 * 8 + t % 4, d[4] = {};
        asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
            : "r"(p[0]), "r"(p[64]), "r"(p[4]), "r"(p[68]), "r"(q[0]), "r"(q[4]));
        for (int j = 0; j < 4; j++) y[(t / 4 + j / 2 * 8) * 8 + t % 4 * 2 + j % 2] = d[j];"""
    y = run(body, a=a.ravel(), b=b.ravel(), y=Out(128))["y"]
    assert y.reshape(16, 8).tolist() == (a.astype(int) @ b.T).tolist()
