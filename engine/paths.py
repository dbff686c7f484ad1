"""Where the project's own files and the user's cache are."""

import os
from pathlib import Path

APP = "ck-workbench"
ROOT = Path(__file__).resolve().parent.parent
ASSETS = ROOT / "assets"
CSRC = ROOT / "csrc"


def cache_dir() -> Path:
    """The folder that holds `kit/` and `builds/`. All of it can be made again."""
    if chosen := os.environ.get("CK_WORKBENCH_CACHE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs  # only now, so that a server with nothing but torch can run a sweep

    return platformdirs.user_cache_path(APP)
