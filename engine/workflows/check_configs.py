"""Checking Triton configs: whether the AITER in use reads them, and whether they compile and are right."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from engine.compiler.aiter_tree import AiterTree
from engine.compiler.triton_package import triton_in_use, version_of
from engine.core.commands import Options
from engine.core.errors import UserError
from engine.core.events import Finding
from engine.core.model import Case, Problem, Status, Target
from engine.core.targets import amd_targets
from engine.core.text import counted
from engine.ops.triton_files import ConfigFile, config_files
from engine.tables.triton_config import tree_around
from engine.tables.triton_dialect import CONFIGS, TritonDialect, nested_folder, rules_in
from engine.tables.triton_rules import Served, read_configs
from engine.workers.trials import Failure, Trial, run_trials
from engine.workflows.check import kit_note

_ANY_LAYER = (2048, 4096)  # the N and K at which a default file is tried
_BATCH = 2
_TIMEOUT_S = 300


@dataclass(frozen=True)
class CheckedConfigs:
    """The outcome of checking a file or a folder of configs."""

    files: int
    configs: int  # that AITER can pass to its kernel
    emulated: int  # of those
    findings: tuple[tuple[Path, Finding], ...]
    notes: tuple[str, ...]
    stopped: bool

    @property
    def summary(self) -> str:
        rules = Counter(each.rule for _, each in self.findings)
        counts = ", ".join(f"{count:,} {rule}" for rule, count in rules.most_common()) or "no findings"
        tried = f"{self.emulated:,} of {counted(self.configs, 'config')} tried on the emulator"
        return f"{counted(self.files, 'file')}, {tried}{' before the stop' * self.stopped}: {counts}"


def check_configs(
    path: Path,
    tree: AiterTree,
    op: str | None = None,
    target: Target | None = None,
    dtype: str | None = None,
    sample: int | None = None,
    report: Callable[[str], None] = lambda _: None,
    stopped: Callable[[], bool] = lambda: False,
) -> CheckedConfigs:
    """Check a file, or a folder's files. With a `sample`, only so many configs are emulated, the same in every run."""
    files = [file for file in config_files(path, op, target) if not _is_gluon(file)]
    if not files:
        raise UserError(f"{path}: those configs are for a Gluon kernel, which no op here tunes")
    if dtype and not any(dtype in file.op.dtypes for file in files):
        raise UserError(f"{path}: {files[0].op.name} has no dtype {dtype}: choose from {', '.join(files[0].op.dtypes)}")
    tree = tree if tree.origin == "option" else tree_around(path) or tree
    findings: list[tuple[Path, Finding]] = []
    buckets: list[tuple[Trial, Path, Served]] = []
    elsewhere: Counter[str] = Counter()
    for file in files:
        dialect, unread = _reading(file, tree)
        faults, served = read_configs(_content(file.path), dialect)
        findings += [(file.path, each) for each in (*unread, *faults)]
        if card := next((each for each in amd_targets() if each.gfx == file.gfx and file.op.runs_on(each)), None):
            options = Options(file.op.name, aiter=tree.root, timeout_s=_TIMEOUT_S).settled("emulator", card)
            buckets += [(_trial(file, each, dialect, options, dtype), file.path, each) for each in served]
        else:
            elsewhere[file.gfx] += len(served)

    chosen = random.Random(0).sample(range(len(buckets)), len(buckets))[:sample]
    places: dict[Trial, list[tuple[Path, Served]]] = defaultdict(list)
    for trial, source, bucket in (buckets[number] for number in sorted(chosen)):
        places[trial].append((source, bucket))
    notes = list(_notes(tree, elsewhere, version_of(triton_in_use(report)) if places else ""))
    others = {each for each in path.rglob("*") if each.suffix.lower() == ".json"} - {file.path for file in files}
    notes += [f"Left out: {counted(len(others), 'JSON file')} for other kernels or GPUs, or misnamed."] * bool(others)
    emulated = 0
    for trial, failure in run_trials(list(places), report, stopped) if places else ():
        emulated += len(places[trial])
        findings += [(each, _finding(bucket, failure)) for each, bucket in places[trial] if failure]
        report(f"Emulating: {emulated:,} of {counted(len(chosen), 'config')}, {counted(len(findings), 'finding')}")
    findings.sort(key=lambda each: (each[0], each[1].line))
    configs = len(buckets) + elsewhere.total()
    return CheckedConfigs(len(files), configs, emulated, tuple(findings), tuple(notes), emulated < len(chosen))


def _is_gluon(file: ConfigFile) -> bool:
    return file.gfx in file.op.gluon_archs or file.path.absolute().parent.name == "gluon"


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}") from error


def _reading(file: ConfigFile, tree: AiterTree) -> tuple[TritonDialect, Sequence[Finding]]:
    """The rules by which this tree reads the file, once it is installed, and a finding if it never would."""
    dialect, nested = rules_in(tree, file.gfx, file.op.family), nested_folder(file.gfx, file.op.family)
    if dialect.refusal:
        raise UserError(f"{file.path}: {dialect.refusal}")
    beside = file.path.absolute().parent if file.nested else file.path.absolute().parent.parent / nested
    if (beside / "DEFAULT.json").exists() and any((tree.root / CONFIGS).glob("*/*/gemm/*/DEFAULT.json")):
        dialect = replace(dialect, folder=nested, default="DEFAULT.json", stem=file.op.family.config_name)
    home, expected, why = tree.root / CONFIGS / dialect.folder, dialect.name_for(file.layer), ""
    if file.layer and not dialect.stem:
        why = f"{tree.label} reads only {expected} for this kernel, and no file for one N and K"
    elif file.by_card is None:  # it has no name of AITER's yet
        return dialect, ()
    elif dialect.default == "DEFAULT.json" and not file.nested:
        why = f"{dialect.folder}/DEFAULT.json hides every flat file: move it there, as {expected}"
    elif expected != file.path.name:
        why = f"{tree.label} looks for {dialect.folder}/{expected}"
    elif not (file.path.with_name(dialect.default).exists() or (home / dialect.default).exists()):
        why = f"AITER raises before it reads this file, since there is no {dialect.default}"
    return dialect, [Finding(1, "unread-file", why)] if why else ()


def _trial(file: ConfigFile, bucket: Served, dialect: TritonDialect, options: Options, dtype: str | None) -> Trial:
    """A bucket is tried at an M that is a multiple of 16, and at one that is not: Triton compiles that in."""
    op, candidate = file.op, dialect.candidate_of(bucket.config)
    assert candidate
    sizes = dict(zip("BMNK", (_BATCH, 1, *(file.layer or _ANY_LAYER)), strict=True))
    problem = Problem.of(dtype if dtype in op.dtypes else op.dtypes[0], **{name: sizes[name] for name in op.sizes})
    offset = dialect.size_of(problem) - 1
    low, high = (max(1, size - offset) for size in (bucket.sizes[0], bucket.sizes[-1]))
    m = min(high, -(-max(low + 1, 2 * op.tile(candidate.instance).m + 1) // 16) * 16)  # a third row of tiles
    ms = (m, m - 1) if m % 16 == 0 and m > low else (m,)
    return Trial(options, candidate, tuple(Case(problem.resized(M=each)) for each in ms))


def _finding(bucket: Served, failure: Failure) -> Finding:
    crashed = "the compiler crashed: " if failure.status is Status.CRASHED and not failure.built else ""
    return Finding(bucket.line, _rule(failure), f"{bucket.key}, at {failure.case}: {crashed}{failure.reason}")


def _rule(failure: Failure) -> str:
    """What the emulator cannot build, model or finish is `unverified`: that says nothing against the config."""
    if failure.status in (Status.TIMEOUT, Status.BUILD_FAILED) or "not modelled" in failure.reason:
        return "unverified"
    if failure.built:
        return {Status.WRONG: "wrong-output", Status.CRASHED: "crash"}.get(failure.status, "unverified")
    return "too-much-lds" if "bytes of LDS" in failure.reason else "compile-error"


def _notes(tree: AiterTree, elsewhere: Counter[str], triton: str) -> Iterator[str]:
    if tree.origin == "kit":
        yield kit_note(tree)
    if triton:
        yield f"The kernels of {tree.label} were compiled by Triton {triton}, and run on the emulator."
    for gfx, count in (+elsewhere).items():
        yield f"Not compiled: {counted(count, 'config')} for {gfx}, where the emulator does not run that op."
