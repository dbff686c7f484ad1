"""The row of drop-downs at the top of the window: Op, dtype, GPU, AITER, Device and Search."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from engine.core.commands import EVERY, FEW, QUICK, Options, SpaceKind
from engine.core.events import GpuFound, Started
from engine.core.model import DeviceKind, Target
from engine.core.targets import amd_targets
from engine.ops import NAMES, load_op
from engine.ops.base import Op
from engine.workflows.resume import resumed_options
from engine.workflows.sweep_request import default_options
from workbench.ui.setup.budget import BudgetField
from workbench.ui.setup.key import SetupKey, WorkloadChoices
from workbench.ui.setup.location_form import LocationForm
from workbench.ui.setup.trees import Trees, TreeSelector
from workbench.ui.support import theme
from workbench.ui.support.settings import Settings
from workbench.ui.support.text import shortened, tooltip
from workbench.ui.support.widgets import CompactDropdown, Dropdown, icon_button, label, row

ELSEWHERE = "Remote or container…"
_SEARCHES = {1: "Top 1", 2: "Top 2", FEW: f"Top {FEW}", QUICK: f"Quick ({QUICK})", EVERY: "Every candidate"}
_WIDE, _ALL = "wide", "all"
_DTYPE_TIP = "For shapes that name no dtype. A shape that names one keeps it."
_LIST_TIP = "How many candidates to try per shape, best estimate first."
_WIDE_TIP = (
    "A wide search picks each shape's candidates from thousands of configs, split-K included, and learns as it goes. "
    "The other choices try the op's fixed list, best estimate first."
)
_FILTER_TIP = "Filter the instances by tile and pipeline"
_OTHER_TREES = "The results so far, and their export, are for the AITER and CK that swept them. Sweep again for these."
_MOST_LOCATIONS = 4
Entries = list[tuple[str, Any]]


class Selectors(QWidget):
    """Holds the next sweep's options.

    Each drop-down offers only what goes with the others, and returns to the user's last pick whenever that is on offer.
    """

    changed = Signal()
    picked = Signal()  # by the user, after `changed`
    moved = Signal()  # to another location, whose GPUs are not known yet, or to another AITER or CK
    op_followed = Signal()  # in a workload, `op` has become that of another row
    location_asked = Signal()
    filter_asked = Signal()

    def __init__(self, options: Options, dtype: str | None, settings: Settings) -> None:
        super().__init__()
        self._given, self._settings = options, settings
        self.location = LocationForm.of(options)
        self.local = Options() if self.location.name else options  # its trees are on this machine
        self.tables = {options.op: options.table} if options.table else {}  # by op: sweeps also try its kernels
        self._filters = {options.op: options.only}
        self._resumed: dict[SetupKey, Options] = {}  # the options of the sessions that were opened
        self._found: GpuFound | None = None
        self._session: SetupKey | None = None
        self.busy = False
        self._workload: WorkloadChoices | None = None
        self._narrowed: dict[Dropdown, str] = {}  # the op and the dtype that filter that workload
        self._followed = ""  # the op of its current row
        self.op_box = CompactDropdown("Op", "The kernel family")
        self.dtype_box = CompactDropdown("dtype", _DTYPE_TIP)
        self.gpu_box = CompactDropdown("GPU", "The GPU model to tune for. Only the emulator offers a choice.")
        self.device_box = CompactDropdown("Device", "A GPU verifies and times. The emulator only verifies, on the CPU.")
        self.search_box = CompactDropdown("Search", "")
        self.budget = BudgetField(options.budget_s)
        self.filter_button = icon_button("filter", _FILTER_TIP, self.filter_asked.emit)
        self.split_k = QCheckBox("split-K")
        self.split_k.setToolTip(tooltip("Also try splitting K across workgroups, which helps shapes with few tiles"))
        self.bias = QCheckBox("bias")
        self.bias.setToolTip(tooltip("Also verify each chosen kernel with a bias, since production may pass one"))
        self.bias.setChecked(options.bias)
        top = settings.text("Search")
        search = options.instances or (int(top) if options.top is None and top.isdecimal() else options.top)
        usual_space = "list" if options.top is not None or options.instances or options.only else settings.text("space")
        usual_space = "wide" if options.budget_s else usual_space
        self._wants_wide = (options.space or usual_space) != "list"  # where it is on offer
        self._wants_tiles = options.space == "wide"  # likewise for CK's search, which is never the default
        self._wanted: dict[Dropdown, Any] = {
            self.op_box: options.op,
            self.dtype_box: dtype or settings.text("dtype"),
            self.gpu_box: options.target or next((t for t in amd_targets() if str(t) == settings.text("GPU")), None),
            self.device_box: options.device or {"gpu": "gpu", "emulator": "emulator"}.get(settings.text("Device")),
            self.search_box: search,
        }
        if settings.text("remote") and self.location == LocationForm() and not options.target:
            self.location = next(iter(self._recent_locations()), self.location)
        if not (self.local.aiter or self.local.ck):
            self.local = LocationForm.of(self.local)._replace(**Trees.last_chosen(settings)._asdict()).onto(self.local)
            self.location = self.location if self.location.name else LocationForm.of(self.local)
        self.trees = TreeSelector(settings)
        self.trees.chosen.connect(self._use_trees)
        self.trees.remote_asked.connect(self.location_asked)
        parts: list[QWidget | int] = []
        for box in self._wanted:
            box.activated.connect(lambda _, box=box: self._picked(box))
            parts += [2, label(box.accessibleName(), "dim"), box]
            if box is self.gpu_box:
                parts += [2, label("AITER", "dim"), self.trees]
        self.setLayout(row(*parts, self.budget, self.filter_button, 4, self.split_k, 2, self.bias))
        self.split_k.clicked.connect(self._note_split_k)
        self.bias.clicked.connect(self.changed)
        self.budget.edited.connect(self.changed)
        self._offer()
        self.split_k.setChecked(options.split_k or self._usual_split_k())

    @property
    def op(self) -> Op:
        """In a workload, it is the op that filters it, or else that of the current row."""
        if self._workload is None:
            return load_op(self.op_box.value)
        ops = {op.name: op for op in self._ops}
        return ops.get(self.op_box.value) or ops.get(self._followed) or self._ops[0]

    @property
    def dtype(self) -> str:
        if self._workload is None or self.dtype_box.value in self.op.dtypes:
            return str(self.dtype_box.value)
        return next((each for each in self.op.dtypes if each in self._workload.dtypes), self.op.dtypes[0])

    @property
    def narrowing(self) -> tuple[str, str]:
        """The op and the dtype that filter a workload. Each is empty for all."""
        return (self.op_box.value, self.dtype_box.value) if self._workload else ("", "")

    @property
    def gpu_is_fixed(self) -> bool:
        """Whether it is a real one, or was named at launch."""
        return self.device_box.value == "gpu" or self._given.target is not None

    @property
    def gpu_is_absent(self) -> bool:
        """Whether the results shown are of a GPU that has been looked for, and is not there."""
        return self.setup_key.recorded and self._found is not None

    @property
    def only(self) -> str:
        return "" if self._workload else self._filters.get(self.op_box.value, "")

    @property
    def setup_key(self) -> SetupKey:
        device, key = self.device_box.value, SetupKey(self.op.name, "gpu", self.gpu_box.value)
        if self._workload:
            key = replace(key, workload=self._workload.identity, name=self._workload.name)
        if device == "recorded":
            return replace(key, recorded=True)
        fault = self._found.error if self._found and self.location.name else ""  # here, the emulator may still work
        if not self.location.has_workers:
            fault = f"Kernels are built and run on Linux: choose Device > {ELSEWHERE}"
        return replace(key, device=device, location=self.location.name, fault=fault)

    @property
    def chosen_err_ratio(self) -> float | None:
        """The limit that was given at launch, if one was."""
        return self._given.err_ratio if self._given.err_ratio != Options.err_ratio else None

    def options(self) -> Options:
        """The options of the next sweep. The Search box holds a count of candidates, some instances, or `_WIDE`."""
        key, base, search = self.setup_key, self._base_options(), self.search_box.value
        named, wide = isinstance(search, tuple), search == _WIDE
        return replace(
            self.location.onto(base),
            op=key.op,
            table=self.tables.get(key.op),
            device=key.device,
            target=key.target if key.device == "emulator" else None,
            space=self._space(wide),
            budget_s=self.budget.seconds if wide else 0.0,
            top=None if wide else base.top if named else search,
            instances=search if named else (),
            only="" if wide else self.only,
            tiles=(),
            split_k=self.split_k.isChecked() and any(op.has_split_k for op in self._ops),
            bias=self.bias.isChecked(),
        )

    def use_table(self, op: str, path: Path | None) -> None:
        if path:
            self.tables[op] = path
        else:
            self.tables.pop(op, None)
        self.changed.emit()

    def choose_op(self, op: Op) -> None:
        self.op_box.setCurrentText(op.name)
        self._picked(self.op_box)

    def show_workload(self, workload: WorkloadChoices, target: Target | None) -> None:
        """Make Op and dtype filter this workload. The emulator takes `target`, if there is one."""
        if not (self._workload and self._workload.identity is workload.identity):
            self._narrowed, self._followed = {}, ""
            self.split_k.setChecked(self._given.split_k)
        self._workload = workload
        self._wanted[self.gpu_box] = target or self._wanted[self.gpu_box]
        self._offer()

    def show_plain(self, op: Op, dtype: str) -> None:
        self._workload, self._wanted[self.op_box], self._wanted[self.dtype_box] = None, op.name, dtype
        self._offer()
        self.split_k.setChecked(self._usual_split_k())

    def follow(self, op: str) -> None:
        """Note the op of the workload's current row."""
        if self._workload and op != self._followed:
            self._followed = op
            self.op_followed.emit()

    def use_filter(self, text: str) -> None:
        self._filters[self.op_box.value] = text
        self._offer()

    def move_to(self, location: LocationForm) -> None:
        self.location, self._found, self._wanted[self.device_box] = location, None, None
        if location.name:
            self._settings.put_first("sites", "\t".join(location), _MOST_LOCATIONS)
        else:
            self._keep_local(location)
        self._settings.keep("remote", location.name)
        self._settings.keep("Device", "")
        self._offer()
        self.moved.emit()

    def gpu_found(self, found: GpuFound) -> None:
        if found.location == self.options().location:
            self._found = found
            self._offer()

    def adopt(self, started: Started) -> None:
        """Show the setup that results are now coming from."""
        if self._workload is None:
            self._wanted[self.op_box] = started.setup.op
        self.bias.setChecked(started.bias)
        self.adopt_device(replace(self.setup_key, op=started.setup.op), started.setup.device, started.setup.target)

    def adopt_device(self, key: SetupKey, device: DeviceKind, target: Target) -> None:
        self._session = replace(key, device=device, target=target).of_session
        self._wanted[self.device_box] = "recorded" if device == "gpu" else "emulator"
        if device == "emulator":
            self._wanted[self.gpu_box] = target
        self._offer()

    def resume(self, started: Started) -> None:
        """Take an opened session's options, so that the next sweep adds to its results. `adopt` must follow."""
        options = resumed_options(self._launch_options(started.setup.op), started)
        identity = self._workload and self._workload.identity
        self._resumed[replace(SetupKey.of(started.setup), workload=identity).of_session] = options
        wide = started.settings.get("space") == "wide"
        if load_op(options.op).has_wide_space and started.setup.device == "gpu":
            self._wants_wide = wide
        elif load_op(options.op).tile_rules:
            self._wants_tiles = wide
        if wide:
            self.budget.seconds = 0 if self._workload else options.budget_s  # an op had only a share of a workload's
        else:
            self._wanted[self.search_box] = options.instances or options.top
        self._filters[options.op] = options.only
        if not (self._workload and load_op(options.op).split_k_by_default):  # a workload's sweep always tries it there
            self.split_k.setChecked(options.split_k)

    def adopt_dtype(self, dtype: str) -> None:
        self._wanted[self.dtype_box] = dtype
        self._offer()

    def set_busy(self, busy: bool) -> None:
        self.busy = busy
        for box in (self.op_box, self.dtype_box):
            box.setEnabled(not busy or self._workload is not None)
        for part in (self.device_box, self.search_box, self.budget, self.filter_button):
            part.setEnabled(not busy)
        self.trees.setEnabled(not busy)
        self.gpu_box.setEnabled(not busy and self.gpu_box.count() > 1)
        self.split_k.setEnabled(not busy and any(op.has_split_k for op in self._ops))
        wide = self.search_box.value == _WIDE
        self.bias.setEnabled(not busy)
        shown: dict[QWidget, bool] = {
            self.budget: wide,
            self.split_k: not (wide and self._is_wide_by_default),  # these two are for the fixed list
            self.filter_button: not (wide or self._workload),
            self.bias: any(op.has_bias for op in self._ops),
        }
        for each in sorted(shown, key=shown.__getitem__):  # hide first, or the window would grow to hold them all
            each.setVisible(shown[each])

    @property
    def _ops(self) -> Sequence[Op]:
        """Those that the next sweep may be of."""
        if self._workload:
            return self._workload.ops or [load_op(self._wanted[self.op_box])]
        return [self.op]

    def _runs_on(self, target: Target) -> bool:
        return any(op.runs_on(target) for op in self._ops) or bool(self._workload and target.amd)

    @property
    def _gpu(self) -> Target | None:
        return self._found.target if self._found else None

    @property
    def _can_search_wide(self) -> bool:
        return any(op.can_search_wide for op in self._ops) and self.setup_key.device == "gpu"

    @property
    def _is_wide_by_default(self) -> bool:
        return any(op.has_wide_space for op in self._ops)

    def _space(self, wide: bool) -> SpaceKind | None:
        """In a workload that has other ops to search, CK's keep to their lists, as on the command line by default."""
        if wide and self._is_wide_by_default and any(op.tile_rules for op in self._ops) and not self._wants_tiles:
            return None
        return "wide" if wide else "list" if self._can_search_wide else None

    def _launch_options(self, op: str) -> Options:
        """Those that the window was started with, as far as they apply to this op."""
        given = self._given if op == self._given.op else replace(self._given, op=op, instances=(), only="")
        return given if self.chosen_err_ratio is not None else replace(given, err_ratio=default_options(op).err_ratio)

    def _base_options(self) -> Options:
        """The source of the options that have no control, such as errRatio."""
        base = self._resumed.get(self.setup_key.of_session) or self._launch_options(self.op.name)
        return replace(base, instances=()) if self._workload else base

    def _picked(self, box: Dropdown) -> None:
        value = box.value
        if isinstance(value, LocationForm):
            self.move_to(value)
        elif self._workload and box in (self.op_box, self.dtype_box):
            self._narrowed[box] = value
            self._offer()
            self.op_followed.emit()
        elif value == ELSEWHERE:
            self._offer()
            self.location_asked.emit()
        else:
            if box is self.op_box and value != self._wanted[box]:
                self.split_k.setChecked(self._usual_split_k())
            if box is self.search_box and self._can_search_wide and not self._is_wide_by_default:
                self._wants_tiles = value == _WIDE
            elif box is self.search_box and self._can_search_wide:
                self._wants_wide = value == _WIDE
                self._settings.keep("space", "wide" if self._wants_wide else "list")
            if value != _WIDE:  # other ops keep their last search
                self._wanted[box] = value
                self._settings.keep(box.accessibleName(), str(value))
            self._offer()
            self.picked.emit()

    def _keep_local(self, location: LocationForm) -> None:
        self.local = location.onto(self.local)
        Trees(location.aiter, location.ck).remember(self._settings)

    def _use_trees(self, trees: Trees) -> None:
        location = self.location._replace(**trees._asdict())
        if location != self.location and not (self.busy or location.name):
            self.location = location
            self._keep_local(location)
            self._offer()
            self.moved.emit()
            if self._session:
                self.trees.message.emit("plain", _OTHER_TREES, [])

    def _usual_split_k(self) -> bool:
        last = self._settings.text(f"split-K/{self.op.name}")
        return self.op.has_split_k and (last == "True" if last else self.op.split_k_by_default)

    def _note_split_k(self) -> None:
        self._settings.keep(f"split-K/{self.op.name}", str(self.split_k.isChecked()))
        self.changed.emit()

    def _offer(self) -> None:
        workload = self._workload
        if workload:
            for box, names in ((self.op_box, workload.op_names), (self.dtype_box, workload.dtypes)):
                box.offer([(_ALL, ""), *((name, name) for name in names)], self._narrowed.get(box))
                box.setToolTip(tooltip(f"Show and sweep only the rows of one {box.accessibleName().lower()}"))
        else:
            self.op_box.offer(((name, name) for name in NAMES), self._wanted[self.op_box])
            self.op_box.setToolTip(tooltip(f"The kernel family. {self.op.name} is {self.op.title}."))
        op = self.op
        devices, disabled = self._devices(op)
        self.device_box.offer([*devices, *self._locations()], self._wanted_device(), disabled)
        targets, disabled = self._targets(op)
        target = self._wanted[self.gpu_box]
        target = target if target in targets else op.default_target
        self.gpu_box.offer(((str(each or "none"), each) for each in targets), target, disabled)
        if not workload:
            self._offer_dtypes(op, self.gpu_box.value or target)
        self._offer_searches(target)
        self.trees.follow(self.location)
        self.filter_button.setToolTip(tooltip(f"Only the instances with {self.only}" if self.only else _FILTER_TIP))
        theme.set_tone(self.filter_button, "warning" if self.only else "")
        self.set_busy(self.busy)
        self.changed.emit()

    def _offer_dtypes(self, op: Op, target: Target) -> None:
        disabled = {each: why for each in op.dtypes if (why := op.dtype_error(each, target))}
        dtypes = [each for each in op.dtypes if each not in disabled] or op.dtypes
        self.dtype_box.offer(((each, each) for each in dtypes), self._wanted[self.dtype_box], disabled)
        self.dtype_box.setToolTip(tooltip(_DTYPE_TIP))

    def _offer_searches(self, target: Target) -> None:
        base, wanted = self._base_options(), self._wanted[self.search_box]
        searches: dict[object, str] = dict(_SEARCHES.items())
        if base.instances:
            searches[base.instances] = shortened(f"Instances {', '.join(map(str, base.instances))}", 28)
        if wanted is None or (isinstance(wanted, tuple) and wanted not in searches):
            wanted = Options().settled(self.setup_key.device or "emulator", target).top
        searches.setdefault(wanted, f"Top {wanted}")
        if self._can_search_wide:
            searches = {_WIDE: "Wide search", **searches, EVERY: "Fixed list"}
            wanted = _WIDE if (self._wants_wide if self._is_wide_by_default else self._wants_tiles) else wanted
        self.search_box.offer(((text, search) for search, text in searches.items()), wanted)
        limits = f"The errRatio limit is {base.err_ratio:g}, and a GPU takes up to {base.iters} samples of each."
        self.search_box.setToolTip(tooltip(f"{_WIDE_TIP if self._can_search_wide else _LIST_TIP} {limits}"))

    def _devices(self, op: Op) -> tuple[Entries, dict[str, str]]:
        there = f" on {self.location.name}" * bool(self.location.name)
        devices: Entries = [] if self._found else [(f"Automatic{there}", None)]
        disabled = {}
        if self._found and self._gpu and self._runs_on(self._gpu):
            number = self._found.gpus.count(self._gpu)
            devices.append((f"{number} GPUs{there}" if number > 1 else f"GPU{there}", "gpu"))
        elif self._found:
            none = self._found.error[:100] or f"none was found{there}"
            disabled["GPU"] = f"{op.name} does not run on {self._gpu}" if self._gpu else none
        if self.location.has_workers:
            devices.append((f"Emulator{there}", "emulator"))
        else:
            disabled["Emulator"] = "it needs Linux"
        session, own = self._session, ("", self._workload.identity) if self._workload else (op.name, None)
        if session and (session.op, session.workload, session.device) == (*own, "gpu") and session.target != self._gpu:
            devices.append(("Recorded", "recorded"))
        return devices or [("No GPU", "gpu")], disabled

    def _recent_locations(self) -> list[LocationForm]:
        rows = (line.split("\t") for line in self._settings.text("sites").splitlines())
        return [LocationForm._make(fields) for fields in rows if len(fields) == len(LocationForm._fields)]

    def _locations(self) -> Entries:
        others = [location for location in self._recent_locations() if location != self.location]
        home = [("This machine", LocationForm.of(self.local))] if self.location.name else []
        return [*home, *((f"On {location.name}", location) for location in others), (ELSEWHERE, ELSEWHERE)]

    def _wanted_device(self) -> object:
        """Asking at launch for a card other than this machine's is asking for the emulator."""
        asked, gpu = self._given.target, self._gpu
        other = asked and gpu and (asked.gfx, asked.cu_num) != (gpu.gfx, gpu.cu_num)
        return "emulator" if other and not self._wanted[self.device_box] else self._wanted[self.device_box]

    def _targets(self, op: Op) -> tuple[list[Target | None], dict[str, str]]:
        device = self.device_box.value
        if device == "recorded" and self._session:
            return [self._session.target], {}
        if device == "gpu":
            return [self._gpu if self._gpu and self._runs_on(self._gpu) else None], {}
        known = [*amd_targets(), self._given.target, self._session.target if self._session else None]
        known += [self._wanted[self.gpu_box]] * bool(self._workload)  # its files may name any
        cards = [card for card in dict.fromkeys(known) if card and card.amd]
        why = f"{op.name} needs {' or '.join(op.archs or ())}"
        return [card for card in cards if self._runs_on(card)], {
            str(card): why for card in cards if not self._runs_on(card)
        }
