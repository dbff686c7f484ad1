"""Records what one call of AITER's wrapper would launch. Its kernels are compiled, and nothing runs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from engine.compiler.launches import Launch
from engine.ops.base import Layout
from engine.ops.stubbing import stubbed_imports
from engine.ops.triton.stubs import TORCH_STUB, TensorStub


class Recording:
    """The stubs to call a wrapper with and, after the call, its launches and the workspaces that it allocated."""

    def __init__(self, layouts: Sequence[Layout]) -> None:
        self.buffers = [TensorStub.contiguous_one(number, *layout) for number, layout in enumerate(layouts)]
        self.launches: list[Launch] = []
        self.compiled: list[Any] = []  # Triton's `CompiledKernel` of each launch
        self.workspaces: list[int] = []

    @contextmanager
    def active(self) -> Iterator[None]:
        with stubbed_imports({"torch": TORCH_STUB}), patch.object(TORCH_STUB, "empty", self._allocate):
            from triton import JITFunction

            run = JITFunction.run

            def compile_only(kernel: Any, *args: Any, grid: Any, warmup: bool, **named: Any) -> None:
                compiled = run(kernel, *args, grid=grid, warmup=True, **named)
                self._add(compiled, grid, {**dict(zip(kernel.arg_names, args, strict=False)), **named})

            with patch.object(JITFunction, "run", compile_only):
                yield

    def _allocate(self, shape: Sequence[int], dtype: str, device: None = None) -> TensorStub:
        workspace = TensorStub.contiguous_one(len(self.buffers) + len(self.workspaces), tuple(shape), dtype)
        self.workspaces.append(workspace.ptr_range())
        return workspace

    def _add(self, compiled: Any, grid: Any, values: dict[str, Any]) -> None:
        facts = compiled.metadata
        if facts.num_ctas != 1 or getattr(facts, "global_scratch_size", 0):
            raise ValueError("clusters and global scratch are not supported")
        arguments = [
            (kind, values[name].buffer if kind[0] == "*" else values[name])
            for name, kind in compiled.src.signature.items()
            if kind != "constexpr"  # Triton also compiles in each None, and each integer that is 1
        ]
        binary = f"{len(self.launches)}.{'hsaco' if facts.target.backend == 'hip' else 'cubin'}"
        size = [*(grid(values) if callable(grid) else grid), 1, 1][:3]
        threads = facts.num_warps * facts.target.warp_size
        tile = [values["BLOCK_SIZE_M"], values["BLOCK_SIZE_N"]]
        self.launches.append(Launch(binary, facts.name, size, threads, facts.shared, arguments, tile))
        self.compiled.append(compiled)
