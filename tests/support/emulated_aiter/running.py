"""Where a call ends once AITER's dispatcher has chosen an instance. This runs in the process that imported AITER."""

import json
import subprocess
from functools import cache
from pathlib import Path

from engine.compiler.library import EmulatedLibrary
from tests.support.emulated_aiter import Launch, settings


def run(source, function, x, w, x_scale, w_scale, y, bias, splits):
    sizes = (len(x), *w.shape, splits, int(bias is not None))
    library = _library(f"{source}\nconstexpr auto chosen = {function};\n", sizes)
    buffers = [0 if tensor is None else tensor.data_ptr() for tensor in (x, w, x_scale, w_scale, y, bias)]
    library.launch(buffers, sizes)
    with (settings()[0] / "launches").open("a") as log:
        print(json.dumps(Launch(function, library.launched(), sizes[:4])), file=log)


@cache
def _library(source, sizes):
    """Another process builds it, since this one may have another cache, or a made-up compiler."""
    folder, target = settings()
    command = [folder / "rocm/bin/instances", *map(str, sizes)]
    built = subprocess.run(command, input=source, capture_output=True, text=True)
    if built.returncode:
        raise RuntimeError(built.stderr.strip())
    return EmulatedLibrary(Path(built.stdout.strip()), target)
