"""Merging Triton config files, bucket by bucket.

They record no times, so the export policy can prefer one config to another only where the other is no tuned one: a
copy of what AITER ships, which an export leaves in the buckets that it did not tune.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from engine.compiler.aiter_tree import AiterTree, locate_tree
from engine.core.errors import UserError
from engine.core.files import locked, require_writable, write_with_backup
from engine.core.model import Target
from engine.export.merge_options import Merged, MergeOptions
from engine.ops.triton_files import ConfigFile, config_files, named_file
from engine.tables.triton_config import check_config, create_folder, folder_within, tree_around
from engine.tables.triton_dialect import CONFIGS, Buckets, Config, TritonDialect, file_content, read_buckets

_NO_TIMES = "config files record no times, so either may be the slower"
_SETTLE = "Sweep these sizes with this -o; or pass --force to take it"


@dataclass
class _Account:
    """What became of each bucket that was offered, in words."""

    added: set[str] = field(default_factory=set)
    replaced: dict[str, None] = field(default_factory=dict)
    passed_over: dict[str, None] = field(default_factory=dict)
    left_out: dict[str, None] = field(default_factory=dict)


class _MergedFile:
    """One file of the output. It starts as what AITER would read there, and takes the offered files in turn."""

    def __init__(self, path: Path, name: str, dialect: TritonDialect, default: Buckets, installed: bool) -> None:
        self.path, self._dialect, self._installed = path, dialect, installed
        self.before = read_buckets(path)
        self.buckets = self.before or (dialect.shipped or {}).get(name) or default or dialect.shipped_for(name)
        self._shipped = dialect.shipped_for(name), dialect.shipped_for(dialect.default)
        source = f"AITER's {name}" if name in (dialect.shipped or {}) else dialect.default
        self._sources = dict.fromkeys(dialect.edges(), str(path) if self.before else source)
        self.changed = False

    def take(self, source: Path, force: bool, account: _Account) -> None:
        dialect, offered = self._dialect, read_buckets(source)
        if why := next((f"{key}: {why}" for key, each in self._read(offered) if (why := dialect.error(each))), ""):
            account.left_out[f"{source}, {why}"] = None
            return
        if not offered:
            account.passed_over[f"{source}: it has no configs"] = None
            return
        for key, config in offered.items():
            if key not in dialect.key_order() and isinstance(config, dict):
                account.passed_over[f"{source}, {key}: this AITER does not read that bucket"] = None
        news = [m for m in dialect.edges() if self._is_news(dialect.config(offered, m), m)]
        refusals = {m: why for m in news if (why := self._refusal(m, force))}
        buckets = self._with(offered, [m for m in news if m not in refusals], refusals)
        if gap := next((m for m in dialect.edges() if not dialect.config(buckets, m)), None):
            if not (fallback := dialect.config(self._shipped[0], dialect.edges()[-1])):
                account.left_out[f"{source}: it has no config for M={gap}, where AITER would raise"] = None
                return
            buckets = dialect.completed(buckets, fallback)
        for m in news:
            bucket, old = f"{source}, {dialect.key(offered, m)}", dialect.key(self.buckets, m)
            if m in refusals:
                account.passed_over[f"{bucket}: {refusals[m]}"] = None
                continue
            if old and (self._installed or not self._same(self.buckets[old], dialect.config(self._shipped[1], m))):
                account.replaced[f"{self._sources[m]}, {old} by {bucket}"] = None
            else:
                account.added.add(bucket)
            self._sources[m], self.changed = str(source), True
        self.buckets = buckets

    def _read(self, buckets: Buckets) -> list[tuple[str, Config]]:
        return [(key, buckets[key]) for key in self._dialect.key_order() if key in buckets]

    def _same(self, first: Config | None, second: Config | None) -> bool:
        return self._dialect.candidate_of(first) == self._dialect.candidate_of(second)

    def _is_copy(self, config: Config | None, m: int) -> bool:
        return any(self._same(config, self._dialect.config(each, m)) for each in self._shipped)

    def _is_tuned(self, m: int) -> bool:
        held = self._dialect.config(self.buckets, m)
        return bool(held and not self._dialect.error(held) and not self._is_copy(held, m))

    def _is_news(self, config: Config | None, m: int) -> bool:
        """Whether a config is worth offering. A copy of AITER's is, only where nothing that works is held."""
        held = self._dialect.config(self.buckets, m)
        if not held or self._dialect.error(held):
            return bool(config)
        return bool(config) and not self._same(config, held) and not self._is_copy(config, m)

    def _refusal(self, m: int, force: bool) -> str:
        held = self._dialect.config(self.buckets, m)
        if force or not held or self._dialect.error(held) or not (self._installed or self._is_tuned(m)):
            return ""
        return f"{self._sources[m]}, {self._dialect.key(self.buckets, m)} stays: {_NO_TIMES}. {_SETTLE}"

    def _with(self, offered: Buckets, sizes: Sequence[int], refusals: dict[int, str]) -> Buckets:
        """The buckets with the offered configs at these sizes. A size that cannot have its own joins `refusals`."""
        dialect = self._dialect
        wanted = {m: dialect.config(offered if m in sizes else self.buckets, m) for m in dialect.edges()}
        if not (self.before or self.changed) and all(dialect.config(offered, m) == wanted[m] for m in wanted):
            return offered
        buckets, ranges = self.buckets, defaultdict(list)
        for m in reversed(dialect.edges()):
            ranges[dialect.own_key(self.buckets, m)].append(m)
        for key, inside in ranges.items():
            if taken := [m for m in inside if m in sizes]:
                after = dialect.with_bucket(buckets, key, wanted[taken[0]] or {})
                is_whole = all(self._same(dialect.config(after, m), wanted[m]) for m in inside)
                if is_whole and not dialect.spill(buckets, after, key):
                    buckets = after
                else:
                    why = f"it cannot go into {key} without changing other sizes. Give both files the same buckets"
                    refusals.update(dict.fromkeys(taken, why))
        for key in [key for key in dialect.key_order() if key in buckets and key not in (*self.buckets, *offered)]:
            fewer = {other: config for other, config in buckets.items() if other != key}
            if all(dialect.config(fewer, m) == dialect.config(buckets, m) for m in wanted):
                buckets = fewer
        return dialect.ordered(buckets)


def merge_configs(paths: Sequence[Path], output: Path, options: MergeOptions) -> Merged:
    """Merge files and folders of configs into `output`, a folder or a file. What it holds already comes first."""
    if options.over_shipped:
        raise UserError("--over-shipped is for CSV tables: Triton configs are copied in among those that AITER ships")
    check_config(output)
    offered = [file for path in paths for file in config_files(path, options.op, options.target)]
    installed = tree_around(output)
    tree, account = installed or locate_tree(options.aiter), _Account()
    offered.sort(key=lambda file: file.layer is not None)  # a default file serves the layers that have none yet
    alike = {(_kind(file), bool(file.layer)): file for file in reversed(offered)}
    dialects = {_kind(file): file.dialect(tree) for file in alike.values()}  # each raises if the tree cannot read it
    places = [_place(file, dialects[_kind(file)], output, installed, offered[0]) for file in offered]
    files: dict[Path, _MergedFile] = {}
    with ExitStack() as locks:
        for folder in sorted({_nearest_folder(place, options.preview) for place in places}):
            locks.enter_context(locked(folder))
        for file, place in zip(offered, places, strict=True):
            dialect = dialects[_kind(file)]
            if place not in files:
                beside = place.with_name(dialect.default)
                default = files[beside].buckets if beside in files else read_buckets(beside) if output.is_dir() else {}
                files[place] = _MergedFile(place, dialect.name_for(file.layer), dialect, default, bool(installed))
            if file.path.resolve() != place.resolve():
                files[place].take(file.path, options.force, account)
        changed = [file for file in files.values() if file.changed]
        written = [] if options.preview else changed
        for each in written:  # all are checked before any is written
            require_writable(each.path)
        backups = [write_with_backup(file.path, file_content(file.buckets)) for file in written]
    notes = [f"A file as it was is in {backup}." for backup in backups if backup]
    if any(dialect.shipped is None for dialect in dialects.values()):
        notes.append("To tell tuned configs from copies of AITER's own, and to check their keys, pass --aiter DIR.")
    if changed:
        notes.append("Nothing was compiled. For a config that no sweep wrote, `check` shows whether it works.")
    count = sum(len(file.buckets if file.changed else file.before) for file in files.values())
    fates = (tuple(account.replaced), tuple(account.passed_over), tuple(account.left_out))
    return Merged(count, len(account.added), *fates, tuple(notes), bool(changed), None, "buckets")


def _kind(file: ConfigFile) -> tuple[object, ...]:
    return file.op.name, file.gfx, file.by_card


def _place(
    file: ConfigFile, dialect: TritonDialect, output: Path, installed: AiterTree | None, first: ConfigFile
) -> Path:
    """Where in the output this file's configs go."""
    folder = installed.root / CONFIGS / dialect.folder if installed else folder_within(output, dialect)
    place = folder / dialect.name_for(file.layer)
    if output.suffix.lower() != ".json":
        return place
    if installed and place != output.resolve():
        raise UserError(f"{output}: this AITER reads the configs of {file.path} from {place}: merge into its folder")
    if (file.op, file.gfx, file.layer) != (first.op, first.gfx, first.layer):
        raise UserError(f"{output}: {first.path} and {file.path} cannot share a file: merge into a folder")
    if named_file(output, file.op.name, Target(file.gfx, 0)).layer != file.layer:
        raise UserError(f"{output}: its name is for other layers than {file.path}: name it {place.name}")
    return output


def _nearest_folder(file: Path, preview: bool) -> Path:
    """The folder to lock for this file. Unless this is a preview, it is the file's own, which is created."""
    if not preview:
        create_folder(file.parent)
    return next(each for each in file.resolve().parents if each.is_dir())
