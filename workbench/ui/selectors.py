"""The bar that says what to sweep, and where."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from engine.commands import EVERY, FEW, QUICK, Options
from engine.events import Started
from engine.model import Target
from engine.ops import NAMES, load_op
from engine.ops.base import Op
from engine.targets import amd_targets
from workbench.ui.place import Place
from workbench.ui.text import tooltip
from workbench.ui.widgets import Choice, label, row

_SEARCHES = {FEW: f"Top {FEW}", QUICK: f"Quick ({QUICK})", EVERY: "Every candidate"}


class Selectors(QWidget):
    """Each box offers only what goes with the others. What the user picked is taken again whenever it is on offer."""

    changed = Signal()

    def __init__(self, options: Options, dtype: str | None) -> None:
        super().__init__()
        self._given = options
        self.tables = {options.op: options.table} if options.table else {}  # by op: its kernels take part in sweeps
        self._gpu: Target | None = None
        self._looking = True
        self._session: Place | None = None
        self._busy = False
        self.op_box = Choice("Op", "The kernel family")
        self.dtype_box = Choice("dtype", "For shapes that name no dtype. A shape that names one keeps it.")
        self.gpu_box = Choice("GPU", "The card to tune for. On a real GPU it is that card.")
        self.device_box = Choice(
            "Device", "A GPU measures latency. The emulator runs the kernel on the CPU to check it."
        )
        self.search_box = Choice("Search", "How many candidates to try for each shape, best estimate first")
        self.split_k = QCheckBox("split-K")
        self.split_k.setToolTip(tooltip("Also try cutting K across workgroups, which helps shapes with few tiles"))
        self.split_k.setChecked(options.split_k)
        self.bias = QCheckBox("bias")
        self.bias.setToolTip(tooltip("Production may pass a bias, so a row must also be right with one"))
        self.bias.setChecked(options.bias)
        self._wanted: dict[Choice, Any] = {
            self.op_box: options.op,
            self.dtype_box: dtype,
            self.gpu_box: options.target,
            self.device_box: options.device,
            self.search_box: options.top,
        }
        parts: list[QWidget | int] = []
        for box in self._wanted:
            box.activated.connect(lambda _, box=box: self._picked(box))
            parts += [label(box.accessibleName(), "dim"), box, 6]
        self.setLayout(row(*parts, self.split_k, 4, self.bias))
        self._offer()

    @property
    def op(self) -> Op:
        return load_op(self.op_box.value)

    @property
    def dtype(self) -> str:
        return str(self.dtype_box.value)

    @property
    def place(self) -> Place:
        device = self.device_box.value
        if device == "recorded":
            return Place(self.op_box.value, "gpu", self.gpu_box.value, recorded=True)
        return Place(self.op_box.value, device, self.gpu_box.value)

    def options(self) -> Options:
        place = self.place
        given = self._given if place.op == self._given.op else replace(self._given, instances=())
        return replace(
            given,
            op=place.op,
            table=self.tables.get(place.op),
            device=place.device,
            target=place.target if place.device == "emulator" else None,
            top=self.search_box.value,
            split_k=self.split_k.isChecked() and self.op.has_split_k,
            bias=self.bias.isChecked(),
        )

    def use_table(self, op: str, path: Path | None) -> None:
        if path:
            self.tables[op] = path
        else:
            self.tables.pop(op, None)
        self.changed.emit()

    def gpu_found(self, gpu: Target | None) -> None:
        self._gpu, self._looking = gpu, False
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
        self.split_k.setChecked(bool(started.settings.get("split_k")))

    def adopt_dtype(self, dtype: str) -> None:
        self._wanted[self.dtype_box] = dtype
        self._offer()

    def set_busy(self, busy: bool) -> None:
        self._busy = busy
        for part in (self.op_box, self.dtype_box, self.device_box, self.search_box, self.bias):
            part.setEnabled(not busy)
        self.gpu_box.setEnabled(not busy and self.gpu_box.count() > 1)
        self.split_k.setEnabled(not busy and self.op.has_split_k)

    def _picked(self, box: Choice) -> None:
        self._wanted[box] = box.value
        self._offer()

    def _offer(self) -> None:
        self.op_box.offer(((name, name) for name in NAMES), self._wanted[self.op_box])
        op = self.op
        self.dtype_box.offer(((dtype, dtype) for dtype in op.dtypes), self._wanted[self.dtype_box])
        self.device_box.offer(self._devices(op), self._wanted_device())
        targets = self._targets(op)
        self.gpu_box.offer(((str(target or "none"), target) for target in targets), self._wanted[self.gpu_box])
        top = self._wanted[self.search_box]
        if top is None:
            top = Options().settled(self.place.device or "emulator", amd_targets()[0]).top
        tops = dict.fromkeys([*_SEARCHES, top])
        self.search_box.offer(((_SEARCHES.get(each, f"Top {each}"), each) for each in tops), top)
        self.set_busy(self._busy)
        self.changed.emit()

    def _devices(self, op: Op) -> list[tuple[str, str | None]]:
        devices: list[tuple[str, str | None]] = [("Automatic", None)] if self._looking else []
        if self._gpu and op.runs_on(self._gpu):
            devices.append(("GPU", "gpu"))
        if op.emulated:
            devices.append(("Emulator", "emulator"))
        session = self._session
        if session and (session.op, session.device) == (op.name, "gpu") and session.target != self._gpu:
            devices.append(("Recorded", "recorded"))
        return devices or [("No GPU", "gpu")]

    def _wanted_device(self) -> object:
        """Asking at launch for a card other than this machine's is asking for the emulator."""
        asked, gpu = self._given.target, self._gpu
        other = asked and gpu and (asked.gfx, asked.cu_num) != (gpu.gfx, gpu.cu_num)
        return self._wanted[self.device_box] or ("emulator" if other else None)

    def _targets(self, op: Op) -> list[Target | None]:
        device = self.device_box.value
        if device == "recorded" and self._session:
            return [self._session.target]
        if device == "gpu" or not op.emulated:
            return [self._gpu if self._gpu and op.runs_on(self._gpu) else None]
        known = [*amd_targets(), self._given.target, self._session.target if self._session else None]
        return [target for target in dict.fromkeys(known) if target and op.runs_on(target)]
