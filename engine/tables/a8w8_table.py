"""What the rows of an a8w8 tuned table mean, under any header that it has had, and the tables that AITER ships."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from engine.aiter import AiterTree
from engine.errors import UserError
from engine.model import Candidate, Instance, Problem, Target
from engine.tables.a8w8_lookup import default_id, kernel_m, split_k_ms
from engine.tables.tuned_csv import DTYPE_COLUMN, HEADER, Line, TunedCsv, number
from engine.targets import amd_targets, torch_dtype_name

TABLE_NAME = "a8w8_tuned_gemm.csv"
Shape = tuple[int, ...]

_REQUIRED = ("M", "N", "K", "kernelId", "us")
_OTHER_TABLES = {"B": "a batched op's table", "status": "a list of every result"}  # by a column that only they have
_OTHER_KERNELS = re.compile("preshuf|blockscale|batched|a4w4|flydsl|^_ZN", re.IGNORECASE)
_SAME_KERNEL = {82: 63, 83: 64, 84: 65}  # AITER lists these twice


@dataclass(frozen=True, slots=True)
class Entry:
    """A row. What its header has no column for is None."""

    line: Line
    gfx: str | None
    cu_num: int | None
    shape: Shape
    dtype: str | None  # as spelled, since AITER compares the text
    kernel_id: int  # negative if it names none
    split_k: int
    us: float  # NaN for an estimate
    name: str
    err_ratio: float
    backend: str

    @property
    def key(self) -> tuple[object, ...]:
        return self.gfx, self.cu_num, self.shape, self.dtype

    @property
    def measured(self) -> bool:
        """Neither an estimate nor one of the tuner's failure markers."""
        return self.kernel_id >= 0 and 0 < self.us < math.inf and not self.err_ratio >= 1

    def serves(self, target: Target) -> bool:
        return self.gfx in (None, target.gfx) and self.cu_num in (None, target.cu_num)

    def has_dtype(self, dtype: str, target: Target) -> bool:
        return self.dtype in (None, torch_dtype_name(dtype, target))

    def has_kernel(self, kernel_id: int | None) -> bool:
        """The id decides: AITER does not read `kernelName`."""
        own = _SAME_KERNEL.get(self.kernel_id, self.kernel_id)
        return self.backend == "ck" and kernel_id is not None and own == _SAME_KERNEL.get(kernel_id, kernel_id)

    def has_candidate(self, candidate: Candidate) -> bool:
        return self.has_kernel(candidate.instance.kernel_id) and self.split_k == candidate.split_k


class A8w8Table(TunedCsv):
    def __init__(self, path: Path, header: str = HEADER) -> None:
        super().__init__(path, header)
        where = f"{path}, line {self.header.number}: not an a8w8 tuned table"
        if absent := [column for column in _REQUIRED if column not in self.columns]:
            raise UserError(f"{where}: its header has no column {', '.join(absent)}")
        if other := next((kind for column, kind in _OTHER_TABLES.items() if column in self.columns), None):
            raise UserError(f"{where}: its header is that of {other}")
        read = [(line, self._entry(line)) for line in self.rows]
        self.entries = [entry for _, entry in read if entry]
        self.unreadable = [line for line, entry in read if not entry]
        if not any(entry.name.startswith("a8w8_rowwise") for entry in self.entries):
            for entry in self.entries:
                if _OTHER_KERNELS.search(entry.name):
                    cause = f"{entry.name[:40]!r} is another op's kernel"
                    raise UserError(f"{path}, line {entry.line.number}: not an a8w8 tuned table: {cause}")

    def by_shape(self, target: Target) -> dict[Shape, list[Entry]]:
        """The rows that AITER would use on this target, in the file's order."""
        shapes: dict[Shape, list[Entry]] = {}
        for entry in self.entries:
            if entry.serves(target):
                shapes.setdefault(entry.shape, []).append(entry)
        return shapes

    def _entry(self, line: Line) -> Entry | None:
        cells = self.named(line)
        m, n, k, cu_num, kernel_id, split_k = (
            _whole(cells.get(column, "")) for column in ("M", "N", "K", "cu_num", "kernelId", "splitK")
        )
        if min(m, n, k) < 1 or "kernelId" not in cells or ("cu_num" in cells and cu_num < 1):
            return None
        return Entry(
            line,
            cells.get("gfx"),
            cu_num if "cu_num" in cells else None,
            (m, n, k),
            cells.get(DTYPE_COLUMN),
            kernel_id,
            max(split_k, 0),
            number(cells.get("us", "")),
            cells.get("kernelName", ""),
            number(cells.get("errRatio", "")),
            cells.get("libtype") or "ck",
        )


class ShippedTable:
    """What an AITER tree runs on one target when it is given no table of the user's."""

    def __init__(self, tree: AiterTree, target: Target, instances: Sequence[Instance]) -> None:
        self._target = target
        self._by_id = {instance.kernel_id: instance for instance in instances if not instance.vendor}
        entries = [entry for entry in _shipped(tree) if entry.serves(target) and entry.kernel_id in self._by_id]
        self._kernels = {entry.shape: self._by_id[entry.kernel_id] for entry in entries}  # the last row wins
        self._split_k = {(entry.shape, entry.dtype): entry.split_k for entry in entries}
        self._layers = {entry.shape[1:] for entry in entries}

    def pick(self, problem: Problem) -> Candidate:
        m, n, k = problem.shape
        default = self._by_id[default_id(m, n, k)]
        if (n, k) not in self._layers:
            return Candidate(default)
        instance = self._kernels.get((m, n, k)) or self._kernels.get((kernel_m(m), n, k), default)
        dtypes = (torch_dtype_name(problem.dtype, self._target), None)
        keys = (((tried, n, k), dtype) for tried in split_k_ms(m, n) for dtype in dtypes)
        return Candidate(instance, next((self._split_k[key] for key in keys if key in self._split_k), 0))


def dialect_of(tree: AiterTree) -> str:
    """The header that this tree reads. The kit only stands in for an AITER, so it gets today's."""
    return HEADER if tree.origin == "kit" else ",".join(A8w8Table(tree.configs / TABLE_NAME).columns)


def measured_rows(tree: AiterTree, instances: Sequence[Instance]) -> list[tuple[Target, Problem, Candidate, float]]:
    """The measurements in the tree's shipped tables, with their µs. The targets have no name."""
    by_id = {instance.kernel_id: instance for instance in instances}
    dtypes = {None: "int8", "torch.int8": "int8", "torch.float8_e4m3fnuz": "fp8", "torch.float8_e4m3fn": "fp8"}
    rows = []
    for entry in _shipped(tree):
        instance, dtype, gfx = by_id.get(entry.kernel_id), dtypes.get(entry.dtype), entry.gfx or gfx_of(entry.cu_num)
        if entry.measured and instance and entry.name == instance.name and dtype and gfx and entry.cu_num:
            m, n, k = entry.shape
            problem = Problem.of(dtype, M=m, N=n, K=k)
            rows.append((Target(gfx, entry.cu_num), problem, Candidate(instance, entry.split_k), entry.us))
    return rows


def gfx_of(cu_num: int | None) -> str | None:
    """The arch that a row with only a CU count was tuned on, if a known card has that count."""
    return next((card.gfx for card in amd_targets() if card.cu_num == cu_num), None)


def _shipped(tree: AiterTree) -> list[Entry]:
    for_models = sorted((tree.configs / "model_configs").glob(f"*{Path(TABLE_NAME).stem}*.csv"))
    paths = [tree.configs / TABLE_NAME, *(path for path in for_models if "untuned" not in path.name)]
    return [entry for path in paths for entry in A8w8Table(path).entries if entry.backend == "ck"]


def _whole(cell: str) -> int:
    """-1 if the cell holds no whole number. pandas writes `34.0` once a column has had a gap."""
    value = number(cell)
    return int(value) if value.is_integer() else -1
