"""Answers the questions that AITER asks about a GPU, where there is none."""

from pathlib import Path
from types import SimpleNamespace

from engine.core.model import Target


def write_program(path: Path, script: str) -> None:
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def write_rocminfo(folder: Path, target: Target) -> None:
    agent = f"Agent 1\\n  Name: {target.gfx}\\n  Device Type: GPU\\n  Compute Unit: {target.cu_num}\\n"
    write_program(folder / "rocminfo", f"printf '{agent}'")


def show_to_torch(target: Target) -> None:
    import torch

    device = SimpleNamespace(multi_processor_count=target.cu_num, gcnArchName=target.gfx)
    torch.version.hip = "7.0.0"
    torch.cuda.is_available, torch.cuda.current_device = lambda: True, lambda: 0
    torch.cuda.get_device_properties = lambda _=None: device
    torch.cuda.current_stream = lambda _=None: SimpleNamespace(cuda_stream=0)
