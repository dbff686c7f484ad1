"""The command that starts a hub at a location, and what is sent to it."""

import io
import json
import re
import shlex
import shutil
import sys
import zipfile
from functools import cache
from pathlib import Path

from engine.core.errors import UserError
from engine.core.location import Location
from engine.core.paths import ROOT

# It runs bootstrap.py, and never imports from the folder that it starts in. It has no quote or backslash, on which
# the shells that ssh may hand it to disagree.
_LOADER = "import sys;sys.path[:]=filter(None,sys.path);i=sys.stdin.buffer;exec(i.read(int(i.readline())))"
_EITHER_ENGINE = 'exec "$(command -v docker || command -v podman || echo docker)" "$@"'
# So that ssh gives up on a dead network by itself, and forwards none of the ports that a config may ask for.
_SSH = ("-T", "-oConnectTimeout=30", "-oServerAliveInterval=10", "-oClearAllForwardings=yes", "-oRemoteCommand=none")
_FORMS = {
    "host": (r"(?!.*[@/]-)[\w\[][\w.@:%/\[\]+-]*", "a host, such as user@server"),
    "container": (r"[^\W_][\w.-]*", "a container's name"),
    "ray": (r"(?!local$)[\w\[][\w.:/\[\]-]*", "a Ray cluster's address, such as auto or head:6379"),
    "python": (r"[\w/][\w./+@ -]*", "a Python's name or whole path, such as /opt/venv/bin/python"),
}


def require_plain(location: Location) -> None:
    """Refuse any name that a program could take for an option, or a shell for code."""
    for part, (form, words) in _FORMS.items():
        if (text := getattr(location, part)) and not re.fullmatch(form, text, re.ASCII):
            raise UserError(f"{text!r} is not {words}")


def command(location: Location) -> list[str]:
    require_plain(location)
    words = [location.python or ("python3" if location.host or location.container else sys.executable), "-c", _LOADER]
    if location.container:
        engine = ["sh", "-c", _EITHER_ENGINE, "sh"] if location.host else [_program("docker", "podman")]
        words = [*engine, "exec", "-i", location.container, *words]
    return [_program("ssh"), *_SSH, "--", location.host, shlex.join(words)] if location.host else words


def opening(location: Location) -> bytes:
    """The first bytes sent to a hub: bootstrap.py for the loader, and then the zipped source for the bootstrap."""
    bootstrap, code = Path(__file__).with_name("bootstrap.py").read_bytes(), _code()
    return b"%d\n%b%b\n%b" % (len(bootstrap), bootstrap, json.dumps([len(code), location.ray]).encode(), code)


@cache
def _code() -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for pattern in ("engine/**/*", "csrc/**/*", "assets/*.json"):
            for path in ROOT.glob(pattern):
                if path.is_file() and path.suffix != ".pyc":
                    archive.writestr(path.relative_to(ROOT).as_posix(), path.read_bytes())
    return packed.getvalue()


def _program(*names: str) -> str:
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    raise UserError(f"{' or '.join(names)} is needed, and is not on the PATH")
