"""Where the project's own files and the user's cache are."""

import os
import sys
from pathlib import Path

APP = "ck-workbench"
ROOT = Path(__file__).resolve().parents[2]
ASSETS = ROOT / "assets"
CSRC = ROOT / "csrc"


def cache_dir() -> Path:
    """The folder that holds `kit/` and `builds/`. All of it can be made again."""
    if chosen := os.environ.get("CK_WORKBENCH_CACHE"):
        return Path(chosen).expanduser().absolute()
    if sys.platform == "linux":  # a remote worker has no platformdirs
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / APP
    import platformdirs

    return platformdirs.user_cache_path(APP)
