"""Run as a program: asks an AITER tree's own code which Triton config it launches for each M, N and K.

It shares no code with the workbench. Triton and torch are stand-ins, since choosing a config needs neither.
"""

import importlib
import json
import sys
from pathlib import Path
from types import ModuleType
from unittest.mock import MagicMock

root, gfx = Path(sys.argv[1]), sys.argv[2]
triton = MagicMock(cdiv=lambda a, b: (a + b - 1) // b, next_power_of_2=lambda n: 2 ** (n - 1).bit_length())
triton.runtime.driver.active.get_current_target().arch = gfx
sys.modules.update({"torch": MagicMock(), "triton": triton, "triton.language": triton.language})
for name in ("aiter", "aiter.ops", "aiter.ops.triton"):
    sys.modules[name] = ModuleType(name)
    sys.modules[name].__path__ = [str(root.joinpath(*name.split(".")))]
package = "aiter.ops.triton.gemm.basic" if (root / "aiter/ops/triton/gemm/basic").is_dir() else "aiter.ops.triton"
get_config = importlib.import_module(f"{package}.gemm_a8w8")._get_config
answers = [get_config(*shape) for shape in json.load(sys.stdin)]
print(json.dumps([answer[0] if isinstance(answer, tuple) else answer for answer in answers]))
