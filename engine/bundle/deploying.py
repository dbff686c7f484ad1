"""How a bundle is deployed and undone: its shell scripts, and the same in words."""

import shlex
from pathlib import PurePosixPath
from typing import NamedTuple

from engine.bundle.draft import Draft
from engine.bundle.op_export import CONFIG_FOLDER
from engine.core.paths import ASSETS
from engine.export.instance_patch import SOURCES, apply_command

ENV, INSTALLER = "env.sh", "triton-configs.sh"


class Step(NamedTuple):
    """One step in words, with its shell command if it has one. Commands run in the bundle's folder."""

    text: str
    command: str = ""


def scripts(draft: Draft) -> dict[str, bytes]:
    """env.sh and, if there are Triton configs, the script that installs them."""
    exports = draft.exports.values() if draft.audit.target.amd else ()
    uses = [
        shlex.join(["_ckw_use", each.variable, each.table, *map(_below_configs, each.configs)])
        for each in exports
        if each.variable
    ]
    made = {ENV: _filled(ENV, uses or [": # this bundle has no table for AITER to read"])}
    if configs := _configs(draft):
        made[INSTALLER] = _filled(INSTALLER, [shlex.join(["config", _below_configs(name)]) for name in configs])
    return made


def deploy_steps(draft: Draft) -> tuple[Step, ...]:
    audit, variables = draft.audit, _variables(draft)
    if not audit.target.amd:
        return (Step(f"There is nothing to deploy: this was tuned on {audit.target}, and AITER needs an AMD GPU."),)
    if not (variables or _configs(draft)):
        return (Step("There is nothing to deploy: no row or config that AITER reads was written."),)
    steps = [Step(f"Copy this folder to the server, and work in it. It is only for {audit.about}.")]
    if _configs(draft):
        where = "AITER has no variable for them. If python3 does not find that AITER, set AITER_DIR to its checkout"
        steps.append(Step(f"Install the Triton configs first. {where}.", f"sh {INSTALLER} install"))
    for name in _patches(draft):
        steps.append(Step(f"Add the new CK instances of {name} to AITER. {SOURCES}", apply_command(name)))
    if variables:
        steps.append(Step("Point AITER at the tables, in the shell that starts the server.", f". ./{ENV}"))
    return (*steps, _restart(draft))


def undo_steps(draft: Draft) -> tuple[Step, ...]:
    steps = []
    if variables := _variables(draft):
        steps.append(Step(f"Stop sourcing {ENV}, and clear its variables.", f"unset {' '.join(variables)}"))
    if _configs(draft):
        steps.append(Step("Put AITER's own Triton configs back.", f"sh {INSTALLER} undo"))
    steps += [Step(f"Take back {name}.", apply_command(name, reverse=True)) for name in _patches(draft)]
    return (*steps, _restart(draft)) if steps else ()


def _restart(draft: Draft) -> Step:
    if any(each.variable and each.needs_rebuild for each in draft.exports.values()):
        return Step("Start the server once with AITER_REBUILD=1 set: a module that is built keeps its old kernels.")
    return Step("Restart the server. AITER needs no rebuild.")


def _variables(draft: Draft) -> list[str]:
    return [each.variable for each in draft.exports.values() if each.variable and draft.audit.target.amd]


def _configs(draft: Draft) -> list[str]:
    return [name for each in draft.exports.values() for name in each.configs if draft.audit.target.amd]


def _patches(draft: Draft) -> list[str]:
    return [each.patch for each in draft.exports.values() if each.patch]


def _below_configs(name: str) -> str:
    return str(PurePosixPath(name).relative_to(CONFIG_FOLDER))


def _filled(script: str, lines: list[str]) -> bytes:
    def text(name: str) -> str:
        return (ASSETS / "bundle" / name).read_text(encoding="utf-8")

    whole = text(script).replace("#FIND_CONFIGS\n", text("find-configs.sh"))
    return whole.replace("#FILES", "\n".join(lines)).encode()
