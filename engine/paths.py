"""Where the project's own files and the user's cache are."""

import os
from pathlib import Path

import platformdirs

APP = "ck-workbench"
ROOT = Path(__file__).resolve().parent.parent
ASSETS = ROOT / "assets"
CSRC = ROOT / "csrc"


def cache_dir() -> Path:
    """The folder that holds `kit/` and `builds/`. All of it can be made again."""
    return Path(os.environ.get("CK_WORKBENCH_CACHE") or platformdirs.user_cache_dir(APP)).expanduser().absolute()
