"""Asking the model for the kernels and the launcher of a serial function."""

import json

from warpwise.model.protocol import Message
from warpwise.model.requests import Chat, grammar_named

_ROOM_TOKENS = 1536
_PORTER = """\
You are an expert in CUDA. You port one serial function to the GPU.
- Write __global__ kernels, and then the launcher with exactly the head that you are given. Its pointers are device \
memory, and the results must be those of the serial function for every size.
- Share the work among many threads. Use another algorithm if the loops cannot be shared as they stand.
- The launcher only launches kernels on `stream`, and may use cudaMallocAsync, cudaMemsetAsync, device-to-device \
cudaMemcpyAsync and cudaFreeAsync. It never reads device memory. It returns cudaGetLastError().
- Write no #include and no #define, and do not repeat the helpers."""
_SHOWN_HEAD = "cudaError_t last_zero_launch(const int* a, int n, int* result, cudaStream_t stream)"
_SHOWN_FUNCTION = """\
void last_zero(const int* a, int n, int* result) {
    for (int i = n - 1; i >= 0; --i) {
        if (a[i] == 0) {
            result[0] = i;
            return;
        }
    }
    result[0] = -1;
}"""
_SHOWN_ANSWER = f"""\
```cuda
static __global__ void last_zero_start(int* result) {{
    result[0] = -1;
}}

static __global__ void last_zero_kernel(const int* a, int n, int* result) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n && a[i] == 0) atomicMax(result, i);
}}

{_SHOWN_HEAD} {{
    last_zero_start<<<1, 1, 0, stream>>>(result);
    if (n > 0) last_zero_kernel<<<(n + 255) / 256, 256, 0, stream>>>(a, n, result);
    return cudaGetLastError();
}}
```"""


def port_chat(function: str, obstacle: str, head: str) -> Chat:
    """`obstacle` is why the analysis gave up, and `head` is the launcher's."""
    messages = (
        Message("system", _PORTER),
        Message("user", _question(_SHOWN_FUNCTION, "it returns from inside a loop", _SHOWN_HEAD)),
        Message("assistant", _SHOWN_ANSWER),
        Message("user", _question(function, obstacle, head)),
    )
    return Chat(
        messages, f"{grammar_named('port')}launcher-head ::= {json.dumps(head)}\n", _ROOM_TOKENS + len(function)
    )


def code_in(answer: str) -> str:
    """An endpoint that takes no grammar may say more than the code."""
    _, fence, rest = answer.partition("```")
    return (rest.partition("\n")[2].partition("```")[0] if fence else answer).strip()


def _question(function: str, obstacle: str, head: str) -> str:
    return f"```c\n{function}\n```\nThe loops are not parallel as they stand: {obstacle}.\nThe launcher's head: {head}"
