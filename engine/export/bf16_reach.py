"""Which calls a bf16 row and a bucket of Triton configs bear on, and so what a sweep must time for the export."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from engine.core.dialect import Dialect
from engine.core.errors import UserError
from engine.core.model import Displaced, Incumbent, Instance, Plan, Problem, Setup, TableRow
from engine.export.contest import Contest
from engine.export.existing import ExistingTable
from engine.ops.bf16.kind import kind_of
from engine.ops.bf16.table import TABLE, Bf16Reader, TritonConfigs
from engine.tables.lookup import Lookup
from engine.tables.triton_dialect import dialect_of

Bucket = tuple[str, str]  # a file's name and a key in it


class Reach:
    """What AITER runs now, and which calls depend on each bucket. `reader` has the configs as they are now."""

    def __init__(self, reader: Bf16Reader, existing: ExistingTable | None, swept: Iterable[Problem]) -> None:
        assert reader.configs
        self.reader, self.configs = reader, reader.configs
        self.lookup = existing.lookup if existing else Lookup(reader)
        self._swept = {self.configs.bucket(problem) for problem in swept}
        self._triton_rows: dict[str, dict[TableRow, None]] = {}  # by the name of their file of configs
        self._add(existing.every_row if existing else ())

    def add_shipped(self, plan: Plan) -> None:
        self.lookup.add_below(row for row in plan.shipped if row.serves(self.reader.target))
        self._add(plan.shipped)

    def _add(self, rows: Iterable[TableRow]) -> None:
        for row in rows:
            on_this_arch = row.gfx in (None, self.reader.target.gfx)
            if row.choice.backend == "triton" and on_this_arch and not kind_of(row.problem.dtype).refusal:
                self._triton_rows.setdefault(self.configs.dialect.file_name(row.problem), {})[row] = None

    def spread(self, problem: Problem) -> dict[Bucket, tuple[Problem, Problem]]:
        """The other buckets that need the config of a row for `problem`, each with the ends of what the row captures.

        They are those that nobody has tuned and that are not being swept. A row for M = 16 also serves M = 1.
        """
        ends: dict[Bucket, tuple[Problem, Problem]] = {}
        dialect, own = self.configs.dialect, self.configs.bucket(problem)
        default = dialect.shipped_for(dialect.default)
        for size in self.lookup.captured(problem):
            bucket = self.configs.bucket(size)
            untuned = self.configs.config(size) == dialect.config(default, size.shape[0])
            if bucket != own and bucket not in self._swept and untuned:
                ends[bucket] = ends.get(bucket, (size,))[0], size
        return ends

    def reliant(self, bucket: Bucket) -> Iterator[tuple[TableRow, Problem]]:
        """Each `triton` row that sends calls to the bucket, with its own size or else the largest that it sends."""
        for row in self._triton_rows.get(bucket[0], ()):
            here = row.serves(self.reader.target)
            if here and self.lookup.exact_row(row.problem) != row:
                continue  # a shipped row that the user's replaces
            lookup = self.lookup if here else Lookup(self.reader)
            sizes = (row.problem, *reversed(list(lookup.captured(row.problem))))
            if size := next((each for each in sizes if self.configs.bucket(each) == bucket), None):
                yield row, size


class Bf16Contest(Contest):
    """A row's config is also raced against the one that it would replace, wherever a call depends on that."""

    def __init__(self, reach: Reach, problems: Sequence[Problem]) -> None:
        super().__init__(reach.lookup, problems)
        self._reach = reach

    def displaced(self, plan: Plan) -> tuple[Displaced, ...]:
        reach, problem = self._reach, plan.problem
        reach.add_shipped(plan)
        spread = reach.spread(problem) if plan.estimates else {}
        ends = [size for pair in spread.values() for size in pair]
        buckets = [reach.configs.bucket(problem), *spread] if plan.estimates else []
        reliant = [size for each in buckets for row, size in reach.reliant(each) if row.serves(reach.reader.target)]
        usual = super().displaced(plan)
        far = [each.size for each in usual if each.size != problem]
        if plan.estimates and (top := reach.configs.dialect.ends(problem.shape[0])[1]) and top != problem.shape[0]:
            far.append(problem.resized(M=top))
        pairs = [(size, reach.lookup.find(size).candidate) for size in ends]
        pairs += [(size, reach.reader.held(size)) for size in (*far, *ends, *reliant)]
        more = (Displaced(size, candidate) for size, candidate in pairs if candidate)
        return tuple(dict.fromkeys((*usual, *more)))

    def _further_sizes(self, plan: Plan) -> Iterable[Problem]:
        """Each bucket has a config of its own, so a row is judged in each."""
        sizes = reversed(list(self._lookup.captured(plan.problem, self._new))) if plan.displaced else ()
        return {self._reach.configs.bucket(size): size for size in sizes}.values()

    def _captured(self, problem: Problem) -> Iterable[Problem]:
        bucket = self._reach.configs.bucket
        return (size for size in super()._captured(problem) if bucket(size) == bucket(problem))


def read_for_sweep(
    path: Path | None, setup: Setup, dialect: Dialect | None, instances: Sequence[Instance], problems: Sequence[Problem]
) -> tuple[dict[Problem, Incumbent], Contest]:
    """What the user's table and its configs hold for these problems, and the contest for their rows."""
    assert dialect
    if path and (why := TABLE.export_refusal(dialect)):
        raise UserError(f"{path}: {why}")
    reader = Bf16Reader(TABLE, dialect, setup.target, instances)
    reader = reader.for_table(path, setup) if path else reader.using(TritonConfigs.shipped(dialect_of(setup)))
    existing = ExistingTable(reader, path, setup.err_ratio) if path else None
    incumbents = {}
    if existing:
        found = existing.incumbents(problems)
        for problem in problems:
            own = found.get(problem, Incumbent(None, False))
            lost = any(reader.lacks_config(problem, row.choice.name) for row in existing.own(problem))
            incumbents[problem] = replace(own, candidate=reader.held(problem), tuned=own.tuned and not lost)
    return incumbents, Bf16Contest(Reach(reader, existing, problems), problems)
