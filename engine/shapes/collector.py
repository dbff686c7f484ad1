"""Gathers what the readers find in any number of files, so that each call appears once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from engine.core.errors import MissingOption, UserError
from engine.core.model import Problem, Target
from engine.core.targets import find_target, gfx_of, torch_dtype_name
from engine.core.workload import Entry, joint_chance
from engine.ops.base import Op
from engine.tables.cells import BadValue
from engine.tables.schema import DTYPE_COLUMN

_NAMED_LINES = 10  # of one file, in notices


class NoDtype(BadValue):
    """A row or a logged call names no dtype, and its op has several."""


class Collector:
    """The entries, notices and GPUs found so far, and the place in the file that is being read."""

    def __init__(self, target: Target | None, most: int) -> None:
        """`target` is the GPU that the user has named, and `most` the limit on entries."""
        self._target, self._most = target, most
        self._entries: dict[tuple[str, tuple[Problem, ...], str], Entry] = {}
        self._notices: dict[str, None] = {}
        self._gpus: dict[tuple[str, int], tuple[Target, str]] = {}  # each with the first file that names it
        self.observed: set[tuple[str, tuple[Problem, ...]]] = set()  # the calls that a log or a trace shows
        self.layer = ""  # of the rows that are added
        self.begin("")

    def begin(self, name: str) -> None:
        self.name, self.line, self.found = name, 0, False
        self._left_out: list[tuple[int, str]] = []  # the file's first lines that could not be read, with the cause
        self._left_out_count = 0

    @property
    def entries(self) -> tuple[Entry, ...]:
        """In the order of first mention."""
        return tuple(self._entries.values())

    @property
    def found_any(self) -> bool:
        return bool(self._entries)

    @property
    def notices(self) -> tuple[str, ...]:
        return tuple(self._notices)

    def notice(self, text: str) -> None:
        self.tell(f"{self.name}: {text}")

    def tell(self, notice: str) -> None:
        """Add a notice that is not about the file in hand."""
        self._notices[notice] = None

    @contextmanager
    def skipping_bad_line(self) -> Iterator[None]:
        """Note a bad line and go on. A program wrote a log or a list of commands, so one odd line must not fail it."""
        try:
            yield
        except BadValue as error:
            self._left_out_count += 1
            if self._left_out_count <= _NAMED_LINES:
                self._left_out.append((self.line, str(error)))

    def report_left_out(self) -> None:
        if self._left_out and not self.found:
            self.line, cause = self._left_out[0]
            raise BadValue(cause)
        for line, cause in sorted(self._left_out):
            self.notice(f"line {line} was left out: {cause}")
        if more := self._left_out_count - len(self._left_out):
            self.notice(f"more lines that could not be read were left out: {more}")

    def problems_of(self, op: Op, cells: Mapping[str, str], dtype: str | None) -> Sequence[Problem]:
        """The problems of one row, or `BadValue`. `dtype` is for a row that names none."""
        problems, named = op.schema.problems(cells, dtype or op.dtypes[0]), cells.get(DTYPE_COLUMN, "")
        if dtype is None and len(op.dtypes) > 1 and not (named or cells.get("dtype")):
            raise NoDtype(f"it names no dtype, and {op.name} has several")
        if self._target and "e4m3fn" in named.lower():
            own = torch_dtype_name("fp8", self._target)
            if not own.endswith(named.lower()):
                self.notice(f"{named} is read as {own}, the fp8 of {self._target.gfx}")
        return problems

    def add(self, op: Op, problems: Iterable[Problem], calls: int | None = None) -> None:
        """Add the rows that these problems make up."""
        for parts in dict.fromkeys(tuple(op.table.parts(problem)) for problem in problems):
            self.add_entry(Entry(op.name, parts, self.layer, calls))

    def add_entry(self, entry: Entry, observed: bool = False) -> None:
        key = entry.op, entry.problems, entry.unsupported
        self._entries[key] = _merged(self._entries[key], entry) if key in self._entries else entry
        self.found = True
        if observed:
            self.observed.add(key[:2])
        self.require_room(len(self._entries))

    def require_room(self, shapes: int) -> None:
        if shapes > self._most:
            where = f"{self.name}, line {self.line}" if self.line else self.name
            raise UserError(f"{where}: more than {self._most:,} distinct shapes: split them over several sweeps")

    def name_gpu(self, gfx: str, cu_num: int, name: str = "") -> None:
        """Note that the file is from this GPU. With no `gfx`, the count of CUs must tell it."""
        if cu_num > 0 and (arch := gfx or gfx_of(cu_num)):
            gpu = Target(arch, cu_num, name)
            for card in (None, name):  # as well as it is known
                with suppress(UserError):
                    gpu = find_target(card, arch, cu_num) or gpu
            self._gpus.setdefault((gpu.gfx, gpu.cu_num), (gpu, self.name))

    def gpu(self) -> Target | None:
        """The GPU that the files name. If they name several, the user must have chosen."""
        named, chosen = self._gpus, self._target
        if len(named) > 1 and chosen is None:
            listed = " and ".join(f"{gpu} in {file}" for gpu, file in named.values())
            raise MissingOption(f"the files name different GPUs, {listed}", "gpu", "choose one with --gpu")
        for key, (gpu, file) in named.items():
            if chosen and key != (chosen.gfx, chosen.cu_num):
                self.tell(f"{file}: is from {gpu}, but the GPU that was chosen is {chosen}")
        others = (gpu for key, (gpu, _) in named.items() if not chosen or key != (chosen.gfx, chosen.cu_num))
        return next(others, None) or next((gpu for gpu, _ in named.values()), None)


def _merged(old: Entry, new: Entry) -> Entry:
    """Counts add up, since each mention is another caller's. A trace's count displaces one that was not traced."""
    layer = ", ".join(dict.fromkeys(name for each in (old, new) for name in each.layer.split(", ") if name))
    timed = [each for each in (old, new) if each.traced_us is not None]
    counting = [each for each in timed or (old, new) if each.calls is not None]
    counts = [each.calls or 0 for each in counting]
    total_us = sum((each.traced_us or 0) * (each.calls or 0) for each in timed)
    us = total_us / sum(counts) if timed and sum(counts) else None
    calls, missed = sum(counts) if counts else None, old.missed or new.missed
    step, chance = 0 if timed else old.step or new.step, joint_chance(counting or (old, new))
    return replace(old, layer=layer, calls=calls, traced_us=us, missed=missed, step=step, chance=chance)
