"""The harness's process. It reads a question from each line, and answers it in a fork that imports AITER afresh."""

import json
import os
import sys
from functools import partial
from pathlib import Path

import pandas  # noqa: F401  (imported once, for every fork)

from engine.core.model import Target
from tests.conformance import calls, public_ops, stand_ins
from tests.conformance.modules import Modules, Ran, Unbuilt, forked


def answer(question, root, tree_digest):
    os.chdir(question["folder"])
    os.environ.update(question["environment"], AITER_JIT_DIR=str(Path("jit").absolute()))
    target = Target(*question["gpu"])
    stand_ins.install(root, target)
    modules = Modules(root, tree_digest, target)
    tables = {path: path.read_bytes() for path in Path().glob("given-*.csv")}

    def ended(call):
        try:
            modules.install()  # an old AITER merges its tables as it is imported
            calls.CALLS[question["op"]](**call)
        except Ran as ran:
            return ran.args
        except Unbuilt as error:
            return "unbuilt", str(error)
        except Exception as error:
            for path, content in tables.items():  # a merge that raises may rewrite them, and each call is a first one
                path.write_bytes(content)
            return "raises", f"{type(error).__name__}: {error}"[:300]
        return "raises", "it returned without running a kernel"

    outcome = ended
    if question["in_full"]:
        modules.install()
        outcome = partial(public_ops.verified, question["op"], root, target, modules)
    Path("answers.json").write_text(json.dumps([outcome(call) for call in question["calls"]]))


if __name__ == "__main__":
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # AITER prints
    for line in sys.stdin:
        print(forked(answer, json.loads(line), Path(sys.argv[1]), sys.argv[2]), file=replies, flush=True)
