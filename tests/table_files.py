"""Small tuned tables, and the command line, for the tests of the commands that read them."""

from engine.model import Target
from engine.tables.tuned_csv import HEADER
from engine.targets import torch_dtype_name
from workbench.cli import main


def row(m, kernel=34, us=50.0, dtype="int8", split_k=0, error=0.0, gfx="gfx942", cu_num=304, name="", n=1280):
    spelled = torch_dtype_name(dtype, Target(gfx, cu_num))
    return f"{gfx},{cu_num},{m},{n},8192,{spelled},{kernel},{split_k},{us},{name},1,1,{error}"


def table(path, *rows, header=HEADER):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in (header, *rows)))
    return path


def command(capsys, *words):
    """The exit status, standard output and standard error."""
    return main([str(word) for word in words]), *capsys.readouterr()
