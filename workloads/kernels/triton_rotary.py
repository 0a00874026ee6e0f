"""Rotary position embedding of every head of a token, in Triton."""

import triton
import triton.language as tl
from to_ptx import triton_ptx


@triton.jit
def rotary(x: tl.tensor, positions: tl.tensor, out: tl.tensor, HEADS: tl.constexpr, HALF: tl.constexpr) -> None:
    token = tl.program_id(0)
    pair = tl.arange(0, HALF)
    angle = tl.load(positions + token) * tl.exp(pair * (-9.210340372 / HALF))  # the logarithm of the base, 10,000
    cos, sin = tl.cos(angle)[None, :], tl.sin(angle)[None, :]
    offsets = (token * HEADS + tl.arange(0, HEADS)[:, None]) * 2 * HALF + pair[None, :]
    first = tl.load(x + offsets).to(tl.float32)
    second = tl.load(x + offsets + HALF).to(tl.float32)
    tl.store(out + offsets, (first * cos - second * sin).to(tl.float16))
    tl.store(out + offsets + HALF, (second * cos + first * sin).to(tl.float16))


if __name__ == "__main__":
    print(triton_ptx(rotary, ["*fp16", "*i32", "*fp16"], {"HEADS": 32, "HALF": 64}, warps=4))
