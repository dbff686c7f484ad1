"""The patch that lies beside a tuned table, and adds the new CK instances that its rows name to AITER's list."""

import ast
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from engine.core.errors import UserError
from engine.core.events import NextStep
from engine.core.files import outside_model_configs, read_bytes
from engine.core.model import Instance, Result, TableRow
from engine.ops.ck.tiles.list_end import ListEnd
from engine.ops.ck.tiles.rules import Params, TileRules, classic
from engine.tables.reader import Reader

SUFFIX = ".patch"
SOURCES = "Set AITER_SOURCES to the folder that holds csrc: AITER's checkout, or aiter_meta beside its package."
_TITLE = "CK Workbench: new instances for AITER"
_MARK = "# added by CK Workbench"
_ENTRY = re.compile(rf"^[+#] *(\d{{1,6}}): \w+(\([\w\[\]\", ]*\)),  {_MARK}\s*$", re.MULTILINE | re.ASCII)
_UNRECORDED = "the session does not record where this AITER's list of instances can be added to: sweep again"


def patch_beside(table: Path) -> Path:
    return outside_model_configs(table) / f"{table.resolve().name}{SUFFIX}"


def apply_command(patch: Path | str, folder: str = "", reverse: bool = False) -> str:
    """It allows no fuzz, with which a longer list would get two instances of one id."""
    where = shlex.quote(folder) if folder else '"$AITER_SOURCES"'
    return f"patch -p1 -F0 -N -r- {'-R ' * reverse}-d {where} < {shlex.quote(str(patch))}"


def require_one_numbering(patches: Iterable[Path]) -> None:
    """Refuse patches that no AITER could have together. A row of one's table would run the other's kernel."""
    known: dict[str, tuple[str, Path]] = {}
    for patch in patches:
        for number, values in _ENTRY.findall(_decoded(read_bytes(patch))):
            first_values, first = known.setdefault(number, (values, patch))
            if values != first_values:
                cause = f"{first} and {patch} give the id {number} to different kernels"
                raise UserError(f"{cause}, so their tables cannot be merged: export both sessions into one table")


def _decoded(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace")


class InstancePatch:
    """A table's patch as an export finds it and leaves it. `reader` is for the AITER in use, patched or not.

    An instance is never dropped from a patch, nor given another id, since the patch may have been applied.
    """

    def __init__(self, rules: TileRules | None, reader: Reader, table: Path, end: ListEnd | None = None) -> None:
        self._rules, self._stock, self._end = rules, reader, end
        self.path, self._listed = patch_beside(table), classic(reader.instances)
        self._next_id = 1 + max((each.kernel_id or 0 for each in self._listed), default=-1)
        self.content = read_bytes(self.path) if rules and self._listed else b""
        self._applied: list[Instance] = []  # of the patch that is there: those that this AITER has already
        self._earlier: list[Instance] = []  # and those that it lacks
        self._added: list[Instance] = []
        self.fault = self._read(rules) if rules and self.content.strip() else ""  # why it does not suit this AITER

    @property
    def lacking(self) -> list[Instance]:
        """The instances that the patch adds to the AITER in use, in the order of their ids."""
        return [*self._earlier, *self._added]

    @property
    def changed(self) -> bool:
        return bool(self._end and self.lacking) and self.text() != self.content

    def reader(self) -> Reader:
        """A reader for the AITER in use, once it is patched."""
        return self._stock.with_instances(self.lacking) if self.lacking else self._stock

    def take(self, instances: Iterable[Instance], staying: Sequence[TableRow]) -> dict[Instance, str]:
        """Make it add the new ones among these, beside its earlier ones. Returns why any cannot be added.

        `staying` has the table's other rows, none of which may come to mean another kernel.
        """
        self._added, refused = [], {}
        for instance in (each for each in dict.fromkeys(instances) if each.is_new):
            if instance not in (known := [*self._listed, *self.lacking]):
                kernel_id = self._next_id + len(self.lacking)
                if why := self._obstacle(instance, known) or self._claim(instance, kernel_id, staying):
                    refused[instance] = f"kernel {instance.label} needs a patch of AITER, but {why}"
                else:
                    self._added.append(self._numbered(instance.params, kernel_id))
        return refused

    def as_patched(self, result: Result) -> Result:
        """The result, with the id and the name that its instance has in the patched AITER."""
        instance = result.candidate.instance
        known = [*self._listed, *self.lacking] if instance.is_new else self.lacking
        twin = next((each for each in known if each == instance), instance)
        return replace(result, candidate=replace(result.candidate, instance=twin))

    def text(self) -> bytes:
        assert self._end
        file, line, before, after, _, _ = self._end
        ending = "\r" * before[-1].endswith("\r")
        start, kept = line - len(before) + 1, len(before) + len(after)
        lines = [
            _TITLE,
            f"The tuned table beside this file names them. Apply it to {self._stock.dialect.aiter}.",
            *["That AITER has these already, from an earlier patch:"] * bool(self._applied),
            *(f"# {self._entry(each)}" for each in self._applied),
            "",
            f"--- a/csrc/{file}",
            f"+++ b/csrc/{file}",
            f"@@ -{start},{kept} +{start},{kept + len(self.lacking)} @@",
            *(f" {each}" for each in before),
            *(f"+    {self._entry(each)}{ending}" for each in self.lacking),
            *(f" {each}" for each in after),
        ]
        return "\n".join([*lines, ""]).encode(errors="replace")

    def steps(self, former: Path | None) -> list[NextStep]:
        """How to apply it. `former` has the patch that it has replaced, which may have been applied since the sweep."""
        if not self.lacking:
            return []
        folder = self._end.folder if self._end else ""
        ids = ", ".join(each.label for each in self.lacking)
        first = f"AITER cannot build this table until it has the new instance{'s' * (len(self.lacking) > 1)} {ids}"
        steps = [NextStep(f"{first}. Patch it", apply_command(self.path, folder))]
        if former and self._earlier:
            undo = NextStep(
                "If the table's earlier patch is applied, take it back", apply_command(former, folder, True)
            )
            steps.insert(0, undo)
        return steps if folder else [NextStep(SOURCES), *steps]

    def _obstacle(self, instance: Instance, known: Sequence[Instance]) -> str:
        if not (self._rules and self._end and self._listed):
            return _UNRECORDED
        if self.fault:
            return f"{self.fault}: export to another table"
        name = self._rules.name
        twin = next((each for each in known if name(each.params) == name(instance.params)), None)
        return f"AITER would give it the name of kernel {twin.label}, and run one for both" if twin else ""

    def _claim(self, instance: Instance, kernel_id: int, rows: Sequence[TableRow]) -> str:
        names = self._stock.form.names(instance)
        for row in rows:
            if (row.choice.backend, row.choice.kernel_id) == ("ck", kernel_id) and row.choice.name not in names:
                return f"{row.where} has the next id, and its patch is missing: put that back, or tune the row again"
        return ""

    def _numbered(self, params: Params, kernel_id: int) -> Instance:
        assert self._rules
        return self._rules.instance(params, kernel_id, self._listed)

    def _entry(self, instance: Instance) -> str:
        assert self._rules and self._end
        values = (instance.params[name] for name in self._rules.fields)
        spelled = ", ".join(
            f'"{v}"' if isinstance(v, str) else str(list(v) if isinstance(v, tuple) else v) for v in values
        )
        return f"{instance.kernel_id}: {self._end.kind}({spelled}),  {_MARK}"

    def _read(self, rules: TileRules) -> str:
        text = _decoded(self.content)
        entries = _ENTRY.findall(text)
        if not (text.startswith(_TITLE) and entries):
            return f"{self.path} is not a patch that this program wrote"
        try:
            found = [
                self._numbered(dict(zip(rules.fields, ast.literal_eval(values), strict=True)), int(number))
                for number, values in entries
            ]
            for each in found:
                rules.design(each)
        except (ValueError, SyntaxError, TypeError, AttributeError, ArithmeticError, UserError):
            return f"{self.path} is damaged"
        by_id = {each.kernel_id: each for each in self._listed}
        lacking = [each for each in found if by_id.get(each.kernel_id) != each]
        if [each.kernel_id for each in lacking] != list(range(self._next_id, self._next_id + len(lacking))):
            ends = f"the ids in {self._stock.dialect.aiter} end at {self._next_id - 1}"
            return f"{self.path} is for another AITER, as {ends}"
        self._applied, self._earlier = [each for each in found if each not in lacking], lacking
        return ""
