"""An AITER tree with the kit's sources, whose ops are stand-ins. This file is also its `aiter/__init__.py`.

`fused_moe` takes 100 µs around its stages, and those take `STAGES_US`. `gemm_a16w16` takes 4 µs, or 2 if it finds
a Triton config for its layer.

In `gemm_a8w8` a CK row takes 10 µs more than its id, and no row 200. An assembly row does what its name says:
    _ZN_us12          it takes 12 µs; with `_below3` after that, 3 µs at the sizes that are padded to the row
    _ZN_wrong, _ZN_raises, _ZN_dies, _ZN_hangs
    _ZN_tires         it dies once it has been verified
    _ZN_builds_us12   it first builds a module, as AITER 0.1.7 does; that fails with `_ZN_builds` alone
"""

import csv
import logging
import os
import re
import shutil
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

HEADER = "cu_num,M,N,K,kernelId,splitK,us,kernelName,tflops,bw,errRatio"
N, K = 128, 512
_BUILD_S = 3


def make(tree, folder, *shipped):
    shutil.copytree(tree.configs, folder / "aiter/configs", copy_function=shutil.copyfile)
    (folder / "aiter/configs").chmod(0o755)
    (folder / "aiter_meta").symlink_to(tree.root / "aiter_meta")
    for name in ("ops", "jit", "fused_moe.py"):
        (folder / "aiter" / name).symlink_to(tree.package / name)
    (folder / "aiter/configs/a8w8_tuned_gemm.csv").write_text("\n".join([HEADER, *shipped, ""]))
    shutil.copyfile(__file__, folder / "aiter/__init__.py")
    return folder


def row(m, kernel, us=50.0, n=N):
    """For an assembly kernel's name, or a CK kernel's id."""
    number, name = (kernel, "") if isinstance(kernel, int) else (34, kernel)
    return f"304,{m},{n},{K},{number},0,{us},{name},1,1,0"


def events(folder):
    """Each import and each build of that AITER."""
    return (folder / "events").read_text().split() if (folder / "events").exists() else []


def _note(event):
    with (Path(__file__).parents[1] / "events").open("a") as file:
        print(event, file=file)


def _build(succeeds):
    folder = Path(os.environ["AITER_JIT_DIR"])
    module, lock = folder / "module_gemm_a8w8_asm.so", folder / "build/lock_module_gemm_a8w8_asm"
    if module.exists():
        return
    while lock.exists():
        time.sleep(0.1)
    lock.parent.mkdir(exist_ok=True)
    lock.touch()
    _note("build")
    logging.getLogger("aiter").info(f"start build [{module.stem}] under {folder}")
    time.sleep(_BUILD_S * succeeds)
    lock.unlink()
    logging.getLogger("aiter").info(f"\033[32mfinish build [{module.stem}], cost 1s")
    if not succeeds:
        raise SystemExit(f"[aiter] build [{module.stem}] failed !!!!!!")
    module.touch()


def gemm_a8w8(x, w, x_scale, w_scale):
    print("AITER prints")
    m, padded = len(x), max(16, 1 << (len(x) - 1).bit_length())
    found = _ROWS.get((m, len(w))) or _ROWS.get((padded, len(w))) or {"kernelName": "", "kernelId": 190}
    name = found["kernelName"] * found["kernelName"].startswith("_ZN")
    said = {word: int(us) for word, us in re.findall(r"(us|below)(\d+)", name)}
    _CALLS.append(name)
    if "builds" in name:
        _build("us" in said)
    if "raises" in name:
        raise RuntimeError("This GEMM\nis not supported!")
    if "dies" in name or ("tires" in name and _CALLS.count(name) > 2):
        os.abort()
    time.sleep(600 * ("hangs" in name))
    spend(said.get("below" if (m, len(w)) not in _ROWS and "below" in said else "us", 10 + int(found["kernelId"])))
    y = (x.float() @ w.float().T * w_scale.float() * x_scale.float()).bfloat16()
    return -y if "wrong" in name else y


def gemm_a16w16(x, w, bias, dtype):
    configs = Path(import_module("aiter.ops.triton.utils.core").AITER_TRITON_CONFIGS_PATH)
    spend(2 if list(configs.rglob(f"*N={len(w)}-K={x.shape[1]}.json")) else 4)
    return torch.nn.functional.linear(x, w, bias).to(dtype)


class _Stages(NamedTuple):
    stage1: Callable
    stage2: Callable
    block_m: int
    ksplit: int


def get_2stage_cfgs():
    us = float(os.environ["STAGES_US"])
    return _Stages(lambda *_: spend(us), lambda *_: None, 32, 0)


def fused_moe(tokens, *_, **__):
    """It takes its output from the reference. tests/conformance has the test of the arguments."""
    stages = get_2stage_cfgs()
    spend(100)
    for stage in stages[:2]:
        stage(*[None] * 8)
    dataset = sys._getframe(2).f_locals.get("dataset")
    return dataset.reference((slice(None),)) if dataset else tokens.clone()


if __name__ == "aiter":
    import torch

    from tests.support.simulated.cpu_card import spend

    _note("import")
    logging.getLogger("aiter").setLevel(os.environ["AITER_LOG_LEVEL"])
    sys.modules["aiter.fused_moe"] = sys.modules["aiter.tuned_gemm"] = sys.modules["aiter"]
    ActivationType, QuantType, _CALLS = SimpleNamespace(Silu=0), SimpleNamespace(No=0), list[str]()
    if "AITER_CONFIG_GEMM_A8W8" in os.environ:
        _TABLE = Path(os.environ["AITER_CONFIG_GEMM_A8W8"])
        _ROWS = {(int(each["M"]), int(each["N"])): each for each in csv.DictReader(_TABLE.read_text().splitlines())}
        _TABLE.write_text("")  # AITER may rewrite the tables that it is given
