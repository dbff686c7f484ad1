"""The bar that says what to sweep, and where."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from engine.commands import EVERY, FEW, QUICK, Options
from engine.events import GpuFound, Started
from engine.model import Target
from engine.ops import NAMES, load_op
from engine.ops.base import Op
from engine.targets import amd_targets
from workbench.ui.setup.key import Place
from workbench.ui.setup.location_form import Site
from workbench.ui.support import theme
from workbench.ui.support.settings import Memory
from workbench.ui.support.text import tooltip
from workbench.ui.support.widgets import Choice, SnugChoice, icon_button, label, row

ELSEWHERE = "Remote or container…"
_SEARCHES = {1: "Top 1", 2: "Top 2", FEW: f"Top {FEW}", QUICK: f"Quick ({QUICK})", EVERY: "Every candidate"}
_FILTER_TIP = "Filter the instances by tile and pipeline"
Entries = list[tuple[str, Any]]


class Selectors(QWidget):
    """Each box offers only what goes with the others. What the user picked is taken again whenever it is on offer."""

    changed = Signal()
    picked = Signal()  # by the user, after `changed`
    moved = Signal()  # to another site, whose GPUs are not known yet
    site_asked = Signal()
    filter_asked = Signal()

    def __init__(self, options: Options, dtype: str | None, memory: Memory) -> None:
        super().__init__()
        self._given, self._memory = options, memory
        self.site = Site.of(options)
        self.local = Options() if self.site.name else options  # its trees are on this machine
        self.tables = {options.op: options.table} if options.table else {}  # by op: its kernels take part in sweeps
        self._filters = {options.op: options.only}
        self._found: GpuFound | None = None
        self._session: Place | None = None
        self._busy = False
        self.op_box = SnugChoice("Op", "The kernel family")
        self.dtype_box = SnugChoice("dtype", "For shapes that name no dtype. A shape that names one keeps it.")
        self.gpu_box = SnugChoice("GPU", "The card to tune for. On a real GPU it is that card.")
        self.device_box = SnugChoice(
            "Device", "A GPU measures latency. The emulator runs the kernel on the CPU to check it."
        )
        self.search_box = SnugChoice("Search", "How many candidates to try for each shape, best estimate first")
        self.filter_button = icon_button("filter", _FILTER_TIP, self.filter_asked.emit)
        self.split_k = QCheckBox("split-K")
        self.split_k.setToolTip(
            tooltip("Also try cutting the sum across workgroups, which helps shapes with few tiles")
        )
        self.bias = QCheckBox("bias")
        self.bias.setToolTip(tooltip("Production may pass a bias, so a row must also be right with one"))
        self.bias.setChecked(options.bias)
        top = memory.text("Search")
        self._wanted: dict[Choice, Any] = {
            self.op_box: options.op,
            self.dtype_box: dtype or memory.text("dtype"),
            self.gpu_box: options.target or next((t for t in amd_targets() if str(t) == memory.text("GPU")), None),
            self.device_box: options.device or {"gpu": "gpu", "emulator": "emulator"}.get(memory.text("Device")),
            self.search_box: int(top) if options.top is None and top.isdecimal() else options.top,
        }
        if memory.text("remote") and self.site == Site() and not options.target:
            self.site = next(iter(memory.sites()), self.site)
        parts: list[QWidget | int] = []
        for box in self._wanted:
            box.activated.connect(lambda _, box=box: self._picked(box))
            parts += [4, label(box.accessibleName(), "dim"), box]
        self.setLayout(row(*parts, self.filter_button, 4, self.split_k, 2, self.bias))
        self.split_k.clicked.connect(self._note_split_k)
        self.bias.clicked.connect(self.changed)
        self._offer()
        self.split_k.setChecked(options.split_k or self._usual_split_k())

    @property
    def op(self) -> Op:
        return load_op(self.op_box.value)

    @property
    def dtype(self) -> str:
        return str(self.dtype_box.value)

    @property
    def only(self) -> str:
        return self._filters.get(self.op_box.value, "")

    @property
    def place(self) -> Place:
        device = self.device_box.value
        if device == "recorded":
            return Place(self.op_box.value, "gpu", self.gpu_box.value, recorded=True)
        fault = self._found.error if self._found and self.site.name else ""  # here, the emulator may still work
        if not self.site.has_workers:
            fault = f"Kernels are built and run on Linux: choose Device > {ELSEWHERE}"
        return Place(self.op_box.value, device, self.gpu_box.value, site=self.site.name, fault=fault)

    def options(self) -> Options:
        place = self.place
        given = self._given if place.op == self._given.op else replace(self._given, instances=())
        if given.err_ratio == Options.err_ratio:
            given = replace(given, err_ratio=load_op(place.op).err_ratio)
        return replace(
            self.site.onto(given),
            op=place.op,
            table=self.tables.get(place.op),
            device=place.device,
            target=place.target if place.device == "emulator" else None,
            top=self.search_box.value,
            only=self.only,
            split_k=self.split_k.isChecked() and self.op.has_split_k,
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

    def use_filter(self, text: str) -> None:
        self._filters[self.op_box.value] = text
        self._offer()

    def move_to(self, site: Site) -> None:
        self.site, self._found, self._wanted[self.device_box] = site, None, None
        if site.name:
            self._memory.note_site(site)
        else:
            self.local = site.onto(self.local)
        self._memory.keep("remote", site.name)
        self._memory.keep("Device", "")
        self._offer()
        self.moved.emit()

    def gpu_found(self, found: GpuFound) -> None:
        if found.place == self.options().place:
            self._found = found
            self._offer()

    def adopt(self, started: Started) -> None:
        """Show the setup that results are now coming from."""
        setup = started.setup
        self._session = Place.of(setup)
        self._wanted[self.op_box] = setup.op
        self._wanted[self.device_box] = "recorded" if setup.device == "gpu" else "emulator"
        if setup.device == "emulator":
            self._wanted[self.gpu_box] = setup.target
        self.bias.setChecked(started.bias)
        self._offer()

    def adopt_search(self, started: Started) -> None:
        """Show how an opened session was searched. `adopt` must follow."""
        self._wanted[self.search_box] = started.settings.get("top")
        self._filters[started.setup.op] = str(started.settings.get("only", ""))
        self.split_k.setChecked(bool(started.settings.get("split_k")))

    def adopt_dtype(self, dtype: str) -> None:
        self._wanted[self.dtype_box] = dtype
        self._offer()

    def set_busy(self, busy: bool) -> None:
        self._busy = busy
        for part in (self.op_box, self.dtype_box, self.device_box, self.search_box, self.filter_button):
            part.setEnabled(not busy)
        self.gpu_box.setEnabled(not busy and self.gpu_box.count() > 1)
        self.split_k.setEnabled(not busy and self.op.has_split_k)
        self.bias.setEnabled(not busy)
        self.bias.setVisible(self.op.has_bias)

    @property
    def _gpu(self) -> Target | None:
        return self._found.target if self._found else None

    def _picked(self, box: Choice) -> None:
        value = box.value
        if isinstance(value, Site):
            self.move_to(value)
        elif value == ELSEWHERE:
            self._offer()
            self.site_asked.emit()
        else:
            if box is self.op_box and value != self._wanted[box]:
                self.split_k.setChecked(self._usual_split_k())
            self._wanted[box] = value
            self._memory.keep(box.accessibleName(), str(value))
            self._offer()
            self.picked.emit()

    def _usual_split_k(self) -> bool:
        last = self._memory.text(f"split-K/{self.op.name}")
        return self.op.has_split_k and (last == "True" if last else self.op.split_k_by_default)

    def _note_split_k(self) -> None:
        self._memory.keep(f"split-K/{self.op.name}", str(self.split_k.isChecked()))
        self.changed.emit()

    def _offer(self) -> None:
        self.op_box.offer(((name, name) for name in NAMES), self._wanted[self.op_box])
        op = self.op
        self.op_box.setToolTip(tooltip(f"The kernel family. {op.name} is {op.title}."))
        devices, barred = self._devices(op)
        self.device_box.offer([*devices, *self._sites()], self._wanted_device(), barred)
        targets, barred = self._targets(op)
        target = self._wanted[self.gpu_box]
        target = target if target in targets else op.default_target
        self.gpu_box.offer(((str(each or "none"), each) for each in targets), target, barred)
        barred = {each: why for each in op.dtypes if (why := op.obstacle(each, self.gpu_box.value or target))}
        dtypes = [each for each in op.dtypes if each not in barred] or op.dtypes
        self.dtype_box.offer(((each, each) for each in dtypes), self._wanted[self.dtype_box], barred)
        top = self._wanted[self.search_box]
        if top is None:
            top = Options().settled(self.place.device or "emulator", target).top
        tops = dict.fromkeys([*_SEARCHES, top])
        self.search_box.offer(((_SEARCHES.get(each, f"Top {each}"), each) for each in tops), top)
        self.filter_button.setToolTip(tooltip(f"Only the instances with {self.only}" if self.only else _FILTER_TIP))
        theme.set_tone(self.filter_button, "warning" if self.only else "")
        self.set_busy(self._busy)
        self.changed.emit()

    def _devices(self, op: Op) -> tuple[Entries, dict[str, str]]:
        there = f" on {self.site.name}" * bool(self.site.name)
        devices: Entries = [] if self._found else [(f"Automatic{there}", None)]
        barred = {}
        if self._found and self._gpu and op.runs_on(self._gpu):
            number = self._found.gpus.count(self._gpu)
            devices.append((f"{number} GPUs{there}" if number > 1 else f"GPU{there}", "gpu"))
        elif self._found:
            none = self._found.error[:100] or f"none was found{there}"
            barred["GPU"] = f"{op.name} does not run on {self._gpu}" if self._gpu else none
        if op.emulated and self.site.has_workers:
            devices.append((f"Emulator{there}", "emulator"))
        else:
            barred["Emulator"] = "it needs Linux" if op.emulated else f"{op.name} needs a real GPU"
        session = self._session
        if session and (session.op, session.device) == (op.name, "gpu") and session.target != self._gpu:
            devices.append(("Recorded", "recorded"))
        return devices or [("No GPU", "gpu")], barred

    def _sites(self) -> Entries:
        others = [site for site in self._memory.sites() if site != self.site]
        home = [("This machine", Site.of(self.local))] if self.site.name else []
        return [*home, *((f"On {site.name}", site) for site in others), (ELSEWHERE, ELSEWHERE)]

    def _wanted_device(self) -> object:
        """Asking at launch for a card other than this machine's is asking for the emulator."""
        asked, gpu = self._given.target, self._gpu
        other = asked and gpu and (asked.gfx, asked.cu_num) != (gpu.gfx, gpu.cu_num)
        return "emulator" if other and not self._wanted[self.device_box] else self._wanted[self.device_box]

    def _targets(self, op: Op) -> tuple[list[Target | None], dict[str, str]]:
        device = self.device_box.value
        if device == "recorded" and self._session:
            return [self._session.target], {}
        if device == "gpu" or not op.emulated:
            return [self._gpu if self._gpu and op.runs_on(self._gpu) else None], {}
        known = [*amd_targets(), self._given.target, self._session.target if self._session else None]
        cards = [card for card in dict.fromkeys(known) if card and card.amd]
        why = f"{op.name} needs {' or '.join(op.archs or ())}"
        return [card for card in cards if op.runs_on(card)], {str(card): why for card in cards if not op.runs_on(card)}
