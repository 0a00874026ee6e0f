"""Compiles Triton and Numba kernels to PTX, by default for sm_75, with no GPU. Each needs only its own package."""

import re
from collections.abc import Callable
from typing import Any


def triton_ptx(kernel: Any, types: list[str], constants: dict[str, int], warps: int, compute_capability: int = 75) -> str:
    """Specialises as Triton's JIT does when every pointer and integer is a multiple of 16."""
    import triton
    from triton.backends.compiler import GPUTarget

    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(types))}
    source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
    target = GPUTarget("cuda", compute_capability, 32)
    compiled = triton.compile(source, target=target, options={"num_warps": warps})
    # This section, which only a debugger reads, names the source's folder.
    code = re.sub(r"\t\.section\t\.debug_info\n.*?}\n", "", compiled.asm["ptx"], flags=re.DOTALL)
    return f"// Triton {triton.__version__}: {compiled.metadata.shared} bytes of dynamic shared memory\n{code}"


def numba_ptx(kernel: Callable[..., None], signature: tuple[object, ...]) -> str:
    """An array becomes these parameters: two unused pointers, size, item size, data, shape, and strides in bytes."""
    from numba import cuda

    ptx, _ = cuda.compile_ptx(kernel, signature, device=False, abi="numba", cc=(7, 5))
    return str(ptx)
