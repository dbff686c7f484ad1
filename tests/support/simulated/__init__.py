"""Made-up GPUs behind real workers. All that is replaced is torch, the compiler and the kernels."""

import json
from pathlib import Path

from engine.compiler import kit


def environment(folder: Path, gpus: list[str], candidate_s: float = 0.0, **faults: object) -> dict[str, str]:
    """Workers that start with these variables see these GPUs, and keep their cache and their logs in `folder`.

    The faults are described in sitecustomize.py.
    """
    folder.mkdir(exist_ok=True)
    if not (folder / "kit").exists():
        (folder / "kit").symlink_to(kit.AITER.ensure().parent)
        (folder / "estimators").symlink_to(_made(kit.AITER.path.parent.with_name("estimators")))
    script = json.dumps({"gpus": gpus, "candidate_s": candidate_s, **faults})
    return {"PYTHONPATH": str(Path(__file__).parent), "CK_WORKBENCH_CACHE": str(folder), "SIMULATED": script}


def busy_periods(folder: Path) -> list[list[tuple[float, float]]]:
    """For each GPU that had work, when it began and ended each job, by `time.monotonic`."""
    return [[tuple(json.loads(line)) for line in log.read_text().splitlines()] for log in sorted(folder.glob("busy-*"))]


def _made(folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    return folder
