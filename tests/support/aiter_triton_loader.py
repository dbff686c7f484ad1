"""Run as a program: calls one of an AITER tree's Triton wrappers, and prints what it launches for each shape.

It shares no code with the workbench. Triton and torch are stand-ins, but a launch must fit the kernel's own signature.
The arguments are the tree, the arch and the wrapper's module. The input lists calls: a shape, and a config or None.
"""

import contextlib
import importlib
import inspect
import json
import sys
from pathlib import Path
from types import ModuleType
from unittest.mock import MagicMock

OPTIONS = {"num_warps", "num_stages", "waves_per_eu", "matrix_instr_nonkdim", "kpack"}  # which any kernel may be given
launches = []


class Kernel:
    def __init__(self, function):
        self.signature, self.computed = inspect.signature(function), {}

    def __getitem__(self, grid):
        def launch(*arguments, **named):
            declared = {key: value for key, value in named.items() if key not in OPTIONS - {*self.signature.parameters}}
            self.signature.bind(*arguments, **declared, **dict.fromkeys(self.computed))
            launches.append(named)

        return launch


def jit(function=None, **_):
    return Kernel(function) if function else Kernel


def heuristics(computed):
    def decorate(kernel):
        kernel.computed = computed
        return kernel

    return decorate


class Tensor:
    device = None

    def __init__(self, *shape):
        self.shape = shape

    def transpose(self, *_):
        return Tensor(*self.shape[:-2], *self.shape[:-3:-1])

    T = property(transpose)

    def contiguous(self):
        return self

    def stride(self, _):
        return 1


def operands(name, *shape):
    *batch, m, n, k = shape
    if name == "gemm_afp4wfp4":
        return Tensor(m, k // 2), Tensor(n, k // 2), Tensor(m, k // 32), Tensor(n, k // 32)
    x, w = Tensor(*batch, m, k), Tensor(*batch, n, k)
    if name == "gemm_a8w8_blockscale":
        return x, w, Tensor(m, -(-k // 128)), Tensor(-(-n // 128), -(-k // 128))
    return (x, w) if name == "gemm_a16w16" else (x, w, Tensor(*batch, m), Tensor(*batch, n))


def load(root, gfx, module):
    triton = MagicMock(__version__="3.6.0", jit=jit, heuristics=heuristics, cdiv=lambda a, b: (a + b - 1) // b)
    triton.next_power_of_2 = lambda n: 2 ** (n - 1).bit_length()
    triton.runtime.driver.active.get_current_target().arch = gfx
    torch = MagicMock(Tensor=Tensor, dtype=MagicMock, empty=lambda shape, **_: Tensor(*shape))
    sys.modules.update({"torch": torch, "triton": triton, "aiter.utility.triton.triton_metadata_redirect": MagicMock()})
    sys.modules.update(dict.fromkeys(("triton.language", "triton.language.math"), triton.language))
    sys.modules["aiter.jit.utils.torch_guard"] = MagicMock(torch_compile_guard=lambda **_: lambda function: function)
    for name in ("aiter", "aiter.ops", "aiter.ops.triton"):
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(root.joinpath(*name.split(".")))]
    parts = module.with_suffix("").parts if (root / "aiter/ops/triton" / module).is_file() else [module.stem]
    return getattr(importlib.import_module(".".join(("aiter.ops.triton", *parts))), module.stem)


def launched(wrapper, shape, config):
    """The keywords of the first launch; None if AITER finds no config."""
    launches.clear()
    try:
        wrapper(*operands(wrapper.__name__, *shape), config=config)
    except KeyError as error:
        if error.args[0] in ("any", "xlarge") or "No matching configuration" in str(error):
            return None
        raise
    return launches[0]


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        function = load(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
        answers = [launched(function, *call) for call in json.load(sys.stdin)]
    print(json.dumps(answers))
