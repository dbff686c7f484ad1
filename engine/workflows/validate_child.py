"""The process that imports AITER. For each call it writes a line of JSON: its times in µs, or why it has none."""

import importlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from engine.devices.verdict import judge

_REPEATS = 3
_ERR_RATIO = 0.05


def main(calls: str, answers: str) -> None:
    op = importlib.import_module("aiter").gemm_a8w8
    timer = importlib.import_module("aiter.test_common").run_perftest
    with Path(answers).open("w", buffering=1) as stream:
        for call in json.loads(Path(calls).read_text()):
            try:
                answer = _time(op, timer, *call)
            except Exception as error:  # whatever AITER raises is this shape's result
                answer = " ".join(str(error).split())[:300] or repr(error)
            stream.write(json.dumps(answer) + "\n")


def _time(op: object, timer: Callable[..., Any], m: int, n: int, k: int, *names: str) -> list[float] | str:
    dtype, scale_dtype = (getattr(torch, name.removeprefix("torch.")) for name in names)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    x, w = (torch.randint(-16, 17, (rows, k), device=device, dtype=torch.int8).to(dtype) for rows in (m, n))
    x_scale, w_scale = (torch.rand(shape, device=device).to(scale_dtype) for shape in ((m, 1), (1, n)))
    runs = [timer(op, x, w, x_scale, w_scale) for _ in range(_REPEATS)]
    want = (x.float() @ w.float().T * w_scale.float() * x_scale.float()).bfloat16()
    if not all(us > 0 for _, us in runs):
        return "AITER's timer gave no time"
    return judge(runs[-1][0], want, False, _ERR_RATIO).fault or [float(us) for _, us in runs]
