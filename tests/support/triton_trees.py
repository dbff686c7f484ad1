"""Copies of AITER's Triton code to export into, sweeps with made-up times, and what AITER then launches."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

from engine.compiler.aiter_tree import AiterTree
from engine.core.events import Planned, Recorded, Started
from engine.core.model import Candidate, Check, Result, Setup, Status
from engine.core.paths import ROOT
from engine.session.leaderboard import Leaderboard
from engine.tables.triton_dialect import CONFIGS

_NEEDED = ("utils", "_triton_kernels", "gemm")


def copy_of(tree, root, family, gfx="", nested=None):
    """The tree's Triton code and a family's configs. Those for `gfx` move to the `nested` or flat layout, if told."""
    source, configs, name = tree.package / "ops/triton", root / CONFIGS, family.config_name
    for folder in (source / each for each in _NEEDED if (source / each).is_dir()):
        shutil.copytree(
            folder, configs.with_name(folder.name), ignore=shutil.ignore_patterns("__pycache__", "attention")
        )
    for file in source.glob("*gemm*.py"):
        shutil.copyfile(file, configs.with_name(file.name))
    flat, deep = configs / "gemm", configs / gfx / "triton/gemm" / name.lower().replace("-", "_")
    flat.mkdir(parents=True)
    for file in (tree.root / CONFIGS).rglob("*.json"):
        own = re.fullmatch(rf"([A-Za-z]+\d+X?-)?({name}|DEFAULT)(-N=.*)?\.json", file.name)
        if not own or "gluon" in file.parts or (own[2] == "DEFAULT" and file.parent.name != deep.name):
            continue
        copy, layer = root / file.relative_to(tree.root), own[3] or ""
        if nested is not None and (own[1] == f"{gfx}-" or copy.parent == deep):
            copy = (
                deep / f"{name + layer if layer else 'DEFAULT'}.json" if nested else flat / f"{gfx}-{name}{layer}.json"
            )
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    return AiterTree(root, "option")


def aiter_launches(tree, gfx, family, shapes, configs=None):
    """The keywords of the kernel that AITER's wrapper launches for each shape: from its files, or given `configs`."""
    command = [sys.executable, "-B", ROOT / "tests/support/aiter_triton_loader.py", tree.root, gfx, family.module]
    calls = list(zip(shapes, configs or [None] * len(shapes), strict=True))
    done = subprocess.run(command, input=json.dumps(calls), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return dict(zip(shapes, json.loads(done.stdout), strict=True))


def record(swept, problem, candidate, outcome):
    """`outcome` is a time, a time with the doubt about it, or a failing status."""
    result = Result(problem, candidate, Status.OK, swept.setup.source)
    if isinstance(outcome, Status):
        result = replace(result, status=outcome, reason="it failed")
    else:
        us, doubt = outcome if isinstance(outcome, tuple) else (outcome, "")
        checks = tuple(Check(case, Status.OK) for case in swept.unchecked(result))
        result = replace(result, us=us, reason=doubt, checks=checks)
    swept.apply(Recorded((result,)))


def swept_with(op, tree, target, problems, first=0):
    """Real plans. For each problem another of our configs, from the `first` on, is twice as fast as AITER's."""
    catalog = op.catalog(tree, target)
    swept = Leaderboard(Started(Setup(op.name, target, "gpu", catalog.table_layout, 0.05, {}), bias=False))
    swept.apply(Planned(tuple(catalog.plans(problems, False))))
    ours = [Candidate(each) for each in catalog.instances if each.params["BLOCK_SIZE_K"] == 128]
    for winner, (problem, plan) in zip(ours[first:], swept.plans.items(), strict=False):
        record(swept, problem, plan.baseline, 2.0)
        record(swept, problem, winner, 1.0)
    return swept
