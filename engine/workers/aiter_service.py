"""What the worker that imports the real AITER does. It does nothing else, so none of our stubs is ever loaded here."""

import importlib
import logging
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from engine.compiler.aiter_jit import sole_builder
from engine.compiler.aiter_tree import locate_tree
from engine.core.errors import UserError
from engine.devices import detect
from engine.devices.public_bench import PublicBench
from engine.ops.base import Environment
from engine.workers import jobs

_BUILD = re.compile(r"(start|finish) build \[(\w+)\]")
_CONFIGS = "AITER_TRITON_CONFIGS_PATH"


class AiterService:
    """Carries out the jobs of an `AiterProcess`."""

    def __init__(self, send: Callable[[jobs.Reply], None]) -> None:
        self._send = send

    def do(self, job: jobs.AiterJob) -> None:
        try:
            match job:
                case jobs.ImportAiter():
                    self._import(job)
                case jobs.VerifyAiter(case, candidate):
                    self._send(self._bench.verify(case, candidate, self._building))
                case jobs.TimeAiter(counts, whole):
                    self._send(jobs.Readings(self._bench.time(counts, whole)))
        except (Exception, SystemExit) as error:  # an older AITER exits when a build fails
            raise UserError(" ".join(f"{type(error).__name__}: {error}".split())[:300]) from error

    def _import(self, job: jobs.ImportAiter) -> None:
        options, self._folder = job.options, job.folder
        assert options.target
        tree = locate_tree(options.aiter, options.ck)
        sys.path.insert(1, str(tree.root))
        logging.getLogger("aiter").addFilter(self._hear)
        with self._building():
            importlib.import_module("aiter")
            detect.use_gpu(job.gpu)
            self._bench = PublicBench(Environment(tree, options.target, "gpu"), options)
        if job.triton_configs:
            _read_configs_from(job.triton_configs)

    def _building(self) -> AbstractContextManager[None]:
        return sole_builder(self._folder, lambda begins: self._send(jobs.AiterBuilding("", not begins)))

    def _hear(self, record: logging.LogRecord) -> bool:
        if found := _BUILD.search(str(record.msg)):
            self._send(jobs.AiterBuilding(found[2], found[1] == "finish"))
        return True


def _read_configs_from(folder: Path) -> None:
    """AITER has no variable for its Triton configs, and its modules each take a copy of the folder's name."""
    importlib.import_module("aiter.ops.triton.utils.core")
    for name, module in list(sys.modules.items()):
        if name.startswith("aiter.") and _CONFIGS in vars(module):
            setattr(module, _CONFIGS, str(folder))
