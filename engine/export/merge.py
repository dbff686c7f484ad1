"""One table from several, with no repeated key, under a header that has every column of theirs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from engine.compiler.aiter_tree import AiterTree, locate_tree
from engine.core.dialect import Trait
from engine.core.errors import MissingOption, UserError
from engine.core.files import locked, require_writable, write_with_backup
from engine.export.displacing import held_back
from engine.export.instance_patch import patch_beside, require_one_numbering
from engine.export.merge_options import Merged, MergeOptions
from engine.export.merged_rows import MergedRows, Rules
from engine.export.new_faults import culprits
from engine.export.triton_merge import merge_configs
from engine.ops import load_op
from engine.ops.readers import op_of, readers_for
from engine.ops.triton_files import is_config
from engine.tables.cells import dtype_option
from engine.tables.conversion import converted, joint_header
from engine.tables.loading import load
from engine.tables.reader import Reader
from engine.tables.registry import AiterTable, merged_with, shipped_tables
from engine.tables.rules import BREAKING, find_faults
from engine.tables.table import TunedTable, require_one_kind
from engine.tables.tuned_csv import Line, TunedCsv

_DEFAULTS = MergeOptions()


def merge_files(paths: Sequence[Path], output: Path, options: MergeOptions = _DEFAULTS) -> Merged:
    """Merge tables into `output`. An existing `output` is the first input, except with `over_shipped`."""
    if any(map(is_config, paths)) or output.suffix.lower() == ".json":
        return merge_configs(paths, output, options)
    dtype = options.dtype and dtype_option(options.dtype, ("int8", "fp8"))
    tree, kind = _deployed_tree(options), _kind_of(options.op)
    require_writable(output)
    with locked(output.resolve().parent):
        there = [] if TunedCsv(output).new else [TunedTable(output, kind=kind)]
        anew = options.over_shipped or not there
        given = [TunedTable(path, kind=kind) for path in paths if anew or path.resolve() != output.resolve()]
        own = given if options.over_shipped else there + given
        kind = require_one_kind([*own, *there], kind)
        patches = [patch for each in own if (patch := patch_beside(each.path)).is_file()]
        require_one_numbering(patches)
        shipped_paths = shipped_tables(tree.configs, kind) if tree and options.over_shipped else []
        shipped = [TunedTable(path, kind=kind) for path in shipped_paths]
        require_one_kind([*own, *shipped], kind)

        readers = readers_for(kind, tree) if tree else []
        required = readers[0].dialect.required if readers else ()
        header = joint_header([*own, *shipped], options.target, dtype, required)
        readers = readers or _assumed_readers(kind, header.columns)
        notes: dict[str, None] = {}
        own, shipped = (
            [converted(table, header, options.target, dtype, readers, told) for table in tables]
            for tables, told in ((own, notes), (shipped, {}))
        )
        if not options.over_shipped and (apart := _configs_apart(kind, paths, output)):
            notes[f"The triton rows rely on the configs in {' and '.join(apart)}, which are not merged here."] = None
        if needed := [str(each) for each in patches if each != patch_beside(output)]:
            notes[f"Some rows may rely on {' and '.join(needed)}, which the AITER that reads them must have."] = None
        rows = _merged(own, shipped, readers, options, output)
        content = rows.content(header)
        changed = not there or content != there[0].content
        backup = write_with_backup(output, content) if changed and not options.preview else None
        return Merged(*rows.account(), tuple(notes), changed, backup)


def _configs_apart(kind: AiterTable, paths: Sequence[Path], output: Path) -> list[str]:
    """The folders of configs that these tables' rows rely on, other than the output's."""
    if not (op := op_of(kind.name)):
        return []
    folders = filter(None, map(op.table.config_folder, paths))
    return [str(each) for each in folders if each.is_dir() and each != op.table.config_folder(output)]


def shipped_as_one(contents: Mapping[Path, bytes], reader: Reader) -> bytes:
    """One table that does what AITER's shipped ones do. `contents` has each by its path under AITER's configs."""
    kind, dialect, name = reader.form.aiter, reader.dialect, Path(reader.form.file_name)
    unread = name if Trait.SKIPS_SHIPPED_TABLE in dialect.traits else None
    tables = [TunedTable(path, content, kind=kind) for path, content in contents.items() if path != unread]
    if not tables:
        return b""
    header = joint_header(tables, None, None, dialect.required)
    lines: dict[tuple[str, int], Line] = {}
    for table in (converted(each, header, None, None, [reader], {}) for each in tables):
        lines |= {(str(table.path), number): line for number, line in zip(table.numbers, table.rows, strict=True)}
    kept = load(reader, [(table, str(table.path)) for table in tables], rows=()).cells  # by AITER's own merge
    return header.edited({}, (header.ended(lines[row_id]) for row_id in kept))


def _merged(
    own: list[TunedTable], shipped: list[TunedTable], readers: Sequence[Reader], options: MergeOptions, output: Path
) -> MergedRows:
    """The merged rows, without those that the policy holds back or that would add a finding."""
    base, offered = (shipped, own) if options.over_shipped else (own[:1], own[1:])
    passed_over = {}
    if readers and offered:
        base_rows, offered_rows = (
            [r for t in some for r in readers[0].rows(t, str(t.path))] for some in (base, offered)
        )
        passed_over = held_back(readers, base_rows, offered_rows, options.over_shipped)
        estimates = {(row.file, row.line) for row in offered_rows if not row.measured}
        passed_over = {at: why for at, why in passed_over.items() if not options.force or at in estimates}
    rules = Rules(options.min_gain_pct / 100, options.force, options.over_shipped)
    siblings, breaking = merged_with(output, own[0].kind), BREAKING - ({"err-ratio"} if options.force else set())
    if options.over_shipped and not options.force:  # the deployed table must not go out ahead of its configs
        breaking |= {"missing-config"}
    faulty: dict[tuple[str, int], str] = {}
    while True:
        rows = MergedRows(own, shipped, rules, passed_over, faulty)
        if not rows.has_news:
            return rows
        after, sources = rows.after(output)
        has = find_faults(after, readers, siblings)
        if not any(each.rule in breaking for each in has):
            return rows
        before = rows.before(output)
        if not (found := culprits(before, find_faults(before, readers, siblings), after, has, sources, breaking)):
            return rows
        faulty |= {sources[line].row_id: f"{each.rule}: {each.message}" for line, each in found.items()}


def _deployed_tree(options: MergeOptions) -> AiterTree | None:
    """The user's own AITER, or None. The kit does not count, since the user's AITER ships other tables."""
    tree = locate_tree(options.aiter)
    if tree.origin != "kit":
        return tree
    if options.over_shipped:
        cause = "the shipped tables must be those of the AITER that you deploy, and none is installed"
        raise MissingOption(cause, "AITER folder", "install it, or pass --aiter DIR")
    return None


def _kind_of(op: str | None) -> AiterTable | None:
    kind = load_op(op).table.aiter if op else None
    if op and kind is None:
        raise UserError(f"AITER reads no CSV of {op}, so name its JSON configs, or a folder of them")
    return kind


def _assumed_readers(kind: AiterTable, columns: Sequence[str]) -> list[Reader]:
    """Readers for when there is no AITER: the header gives the rules, and ids and names are not checked."""
    op = op_of(kind.name)
    return [op.reader(op.table.dialect_of(columns), op.default_target, ())] if op else []
