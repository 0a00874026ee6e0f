"""C = A B for row-major n x n matrices of halves, in Triton. For Hopper it becomes cp.async and wgmma."""

import triton
import triton.language as tl
from to_ptx import triton_ptx


@triton.jit
def matmul(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, n: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr
) -> None:
    rows = tl.program_id(1) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    depth = tl.arange(0, DEPTH)
    left = a + rows[:, None] * n + depth[None, :]
    right = b + depth[:, None] * n + columns[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for _ in range(n // DEPTH):
        total = tl.dot(tl.load(left), tl.load(right), total)
        left += DEPTH
        right += DEPTH * n
    tl.store(c + rows[:, None] * n + columns[None, :], total)


if __name__ == "__main__":
    tile = {"ROWS": 64, "COLUMNS": 128, "DEPTH": 64}
    print(triton_ptx(matmul, ["*fp16", "*fp16", "*fp32", "i32"], tile, warps=4, compute_capability=90))
