"""The kit's AITER, given a FlyDSL kernel of our own in the place where a later AITER has AMD's."""

from pathlib import Path

from engine.compiler.aiter_tree import AiterTree

RIGHT, TWO_KERNELS, SHORT_K, NO_ROW_GUARD, SHORT_GRID, TORCH_FINISHES, BROKEN, CLOCK = range(
    8
)  # the ids; see kernel.py

_LISTS = """
from dataclasses import dataclass
from types import SimpleNamespace

import flydsl.expr, torch


@dataclass
class Kernel:
    xcd_swizzle: int
    use_async_copy: int = 0
    waves_per_eu: int = 0
    lds_stage: int = 2

    @property
    def name(self):
        return f"flydsl_bpreshuflle_16x16x32_F8_F8_B16_0x0x{self.xcd_swizzle}x2_default"


kernels = {number: Kernel(number) for number in range(8)}
PIPELINES = [SimpleNamespace(name="preshuffle", kernels_list=kernels, fits=lambda kernel, m, n, k: m <= 512)]
"""
_DISPATCHER = """
def _parse_flydsl_kernel_name(name):
    return re.match(r"flydsl_bpreshuflle_16x16x32_F8_F8_B16_0x0x\\dx2_default$", name)


def gemm_a8w8_bpreshuffle_flydsl(XQ, WQ, x_scale, w_scale, Y, config):
    from .flydsl.toy import run

    run(XQ, WQ, x_scale, w_scale, Y, _parse_flydsl_kernel_name(config["kernelName"])[0])


def get_toy_config(m, n, k):
    return table.set_index(["cu_num", "M", "N", "K", "q_dtype_w"])


def gemm_a8w8_bpreshuffle(XQ, WQ, x_scale, w_scale):
    config = get_toy_config(m, n, k)
    if config["libtype"] == "ck":
        return gemm_a8w8_bpreshuffle_ck(XQ, WQ, x_scale, w_scale, Y)
    if config["libtype"] == "flydsl":
        return gemm_a8w8_bpreshuffle_flydsl(XQ, WQ, x_scale, w_scale, Y, config)
"""
_TABLE = """cu_num,M,N,K,q_dtype_w,libtype,kernelId,splitK,us,kernelName,tflops,bw,errRatio
304,16,64,256,torch.float8_e4m3fnuz,flydsl,99,0,3.5,flydsl_bpreshuflle_16x16x32_F8_F8_B16_0x0x0x2_default,1,1,0
"""  # with a stale id, as many of AMD's rows have


def toy_tree(kit, root):
    """Make it in `root`. The rest of its files are links to the kit's."""
    own = {
        "aiter/ops/flydsl/toy.py": Path(__file__).with_name("kernel.py").read_text(),
        "aiter/ops/flydsl/gemm_tune/flydsl_gemm_a8w8_bpreshuffle_common.py": _LISTS,
        "aiter/ops/gemm_op_a8w8.py": f"import re\n{_DISPATCHER}",
        "aiter/jit/core.py": (kit.package / "jit/core.py").read_text() + 'os.environ.get("AITER_META_DIR")\n',
        "aiter/configs/a8w8_bpreshuffle_tuned_gemm.csv": _TABLE,
    }
    for name, text in own.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    for folder in (".", "aiter", "aiter/ops", "aiter/jit"):
        for each in (kit.root / folder).iterdir():
            if not (root / folder / each.name).exists():
                (root / folder / each.name).symlink_to(each)
    return AiterTree(root, "option")
