"""The selector for the AITER and the CK that are in use."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QMenu, QPushButton

from engine.compiler import kit
from engine.compiler.aiter_tree import AiterTree, locate_tree
from engine.core.errors import UserError
from workbench.ui.setup.location_form import LocationForm
from workbench.ui.support import theme
from workbench.ui.support.settings import Settings
from workbench.ui.support.tasks import Background
from workbench.ui.support.text import shortened, tooltip
from workbench.ui.support.widgets import FileMode, action, file_dialog

_MOST_RECENT = 6
_KIT_VERSION = kit.AITER.folder.removeprefix("aiter-")
_NO_CK = "This AITER has no Composable Kernel, so its CK ops cannot be built."
_GET_CK = "Check out its submodules, or choose a CK in the AITER menu. Audits and Triton ops need none."


class Trees(NamedTuple):
    """The two folders. With no AITER it is the installed one, or else the kit's; with no CK, that AITER's own."""

    aiter: str = ""
    ck: str = ""

    @classmethod
    def last_chosen(cls, settings: Settings) -> "Trees":
        return next(iter(_recent(settings)), cls())

    def remember(self, settings: Settings) -> None:
        settings.put_first("trees", "\t".join(self), _MOST_RECENT)

    def locate(self) -> AiterTree:
        aiter, ck = (Path(folder) if folder else None for folder in self)
        return locate_tree(aiter, ck)


class TreeSelector(QPushButton):
    """Shows AITER's version, and has a menu of the AITERs and CKs to use. A folder is checked before it is taken."""

    chosen = Signal(object)  # Trees
    message = Signal(str, str, list)  # for a banner
    remote_asked = Signal()

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.setObjectName("selector")
        self.setAccessibleName("AITER")
        self._settings, self._background = settings, Background(self)
        self._location: LocationForm | None = None
        self._trees = Trees()
        self._versions: dict[str, str] = {}  # by the AITER's folder
        self.choices = QMenu(self)
        self.choices.aboutToShow.connect(self._fill)
        self.setMenu(self.choices)

    def follow(self, location: LocationForm) -> None:
        """Show the trees of this location. Those of another machine cannot be looked at from here."""
        if location == self._location:
            return
        self._location, self._trees = location, Trees(location.aiter, location.ck)
        if location.name:
            folder = location.aiter or "The installed AITER"
            self._show(Path(location.aiter).name or "installed", f"{folder}, on {location.name}")
            return
        self._show("…", "")
        trees, others = self._trees, ["", *(each.aiter for each in _recent(self._settings))]
        self._background.run(partial(_describe, trees), partial(self._take, location), partial(self._fail, location))
        self._background.run(partial(_versions, others), self._versions.update, lambda _: None)

    def choose(self, trees: Trees) -> None:
        def check() -> Trees:
            if any(folder and Path(folder).is_relative_to(kit.AITER.path) for folder in trees):
                kit.AITER.ensure(self._background.report)
            _describe(trees)
            return trees._replace(aiter=trees.aiter and str(trees.locate().root))

        def refuse(error: UserError) -> None:
            self.message.emit("error", str(error), ["The AITER and the CK in use have not changed."])

        self._background.run(check, self.chosen.emit, refuse)

    def _show(self, text: str, tip: str, tone: str = "") -> None:
        self.setText(self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, 90).replace("&", "&&"))
        self.setToolTip(tooltip(tip))
        theme.set_tone(self, tone)

    def _take(self, location: LocationForm, found: tuple[str, str, Path | None]) -> None:
        if location == self._location:
            version, where, ck = found
            self._versions[location.aiter] = version
            release = re.match(r"\d+(\.\d+)+|commit \w{7}", version)
            short = release[0].removeprefix("commit ") if release else Path(where).name
            tip = f"AITER: {version}, in {where}\n" + (f"CK: {ck}" if ck else _NO_CK)
            self._show(short, tip, "" if ck else "warning")
            if not ck:
                self.message.emit("warning", _NO_CK, [_GET_CK])

    def _fail(self, location: LocationForm, error: UserError) -> None:
        if location == self._location:
            self._show("not found", str(error), "error")
            self.message.emit("error", str(error), ["Choose another folder in the AITER menu."])

    def _fill(self) -> None:
        self.choices.clear()
        if self._location and self._location.name:
            self._add(f"Choose the folders on {self._location.name}…", self.remote_asked.emit)
            return
        now, recent = self._trees, [self._trees, *_recent(self._settings)]
        own_kit = str(kit.AITER.path) if locate_tree().origin == "installed" else ""
        names = {"": "installed", own_kit: "the kit's"}
        names |= {each.aiter: shortened(each.aiter, 60) for each in recent if each.aiter not in names}
        self._add_heading("AITER")
        for folder, name in names.items():
            version = self._versions.get(folder, _KIT_VERSION if folder == own_kit else "")
            last = next((each for each in recent if each.aiter == folder), Trees(folder))  # with the CK that it had
            self._add(" · ".join(filter(None, (version, name))), partial(self.choose, last), folder == now.aiter)
        self._add("Browse for AITER…", partial(self._browse, "AITER's folder", Trees))
        self.choices.addSeparator()
        names = {"": "This AITER's own"}
        if now.aiter != own_kit:
            names[str(AiterTree(kit.AITER.path, "kit").third_party / "composable_kernel")] = "The kit's"
        names |= {each.ck: shortened(each.ck, 60) for each in recent if each.ck not in names}
        self._add_heading("Composable Kernel")
        for folder, name in names.items():
            self._add(name, partial(self.choose, now._replace(ck=folder)), folder == now.ck)
        self._add("Browse for CK…", partial(self._browse, "Composable Kernel's folder", partial(Trees, now.aiter)))

    def _add_heading(self, text: str) -> None:
        self.choices.addAction(text).setEnabled(False)

    def _add(self, text: str, run: Callable[[], object], checked: bool = False) -> None:
        made = action(self.choices, text.replace("&", "&&"), "", run)
        made.setCheckable(checked)
        made.setChecked(checked)
        self.choices.addAction(made)

    def _browse(self, title: str, trees: Callable[[str], Trees]) -> None:
        file_dialog(self, title, (), lambda paths: self.choose(trees(str(paths[0]))), FileMode.Directory).open()


def _recent(settings: Settings) -> list[Trees]:
    rows = (line.split("\t") for line in settings.text("trees").splitlines())
    return [Trees._make(fields) for fields in rows if len(fields) == len(Trees._fields)]


def _describe(trees: Trees) -> tuple[str, str, Path | None]:
    """AITER's version and folder, and CK's folder if it has one. A named folder that is no such tree is an error."""
    tree = trees.locate()
    if tree.origin == "kit" and not (trees.ck or tree.root.is_dir()):
        return _KIT_VERSION, "the kit, which the first sweep fetches", tree.third_party / "composable_kernel"
    try:
        ck = tree.ck
    except UserError:
        if trees.ck:
            raise
        ck = None
    return _KIT_VERSION if tree.origin == "kit" else tree.version, str(tree.root), ck


def _versions(folders: list[str]) -> dict[str, str]:
    found = {}
    for folder in dict.fromkeys(folders):
        try:
            found[folder] = _describe(Trees(folder))[0]
        except UserError:
            found[folder] = "not found"
    return found
