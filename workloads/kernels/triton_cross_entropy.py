"""The cross-entropy of each row of half-precision logits, and its gradient, in Triton."""

import triton
import triton.language as tl
from to_ptx import triton_ptx


@triton.jit
def cross_entropy(
    logits: tl.tensor, targets: tl.tensor, losses: tl.tensor, gradient: tl.tensor, classes: int, BLOCK: tl.constexpr
) -> None:
    row = tl.program_id(0).to(tl.int64)
    logits += row * classes
    gradient += row * classes
    target = tl.load(targets + row)
    largest = float("-inf")
    total = 0.0
    for start in range(0, classes, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(logits + columns, mask=columns < classes, other=float("-inf")).to(tl.float32)
        new_largest = tl.maximum(largest, tl.max(x))
        total = total * tl.exp(largest - new_largest) + tl.sum(tl.exp(x - new_largest))
        largest = new_largest
    log_total = largest + tl.log(total)
    tl.store(losses + row, log_total - tl.load(logits + target).to(tl.float32))
    for start in range(0, classes, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(logits + columns, mask=columns < classes, other=0.0).to(tl.float32)
        slope = tl.exp(x - log_total) - tl.where(columns == target, 1.0, 0.0)
        tl.store(gradient + columns, slope.to(tl.float16), mask=columns < classes)


if __name__ == "__main__":
    print(triton_ptx(cross_entropy, ["*fp16", "*i32", "*fp32", "*fp16", "i32"], {"BLOCK": 2048}, warps=8))
