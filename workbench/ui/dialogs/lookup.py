"""The way into the sheets, most of which work on tuned tables. A sheet is imported and made when it is first wanted."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import UserError
from workbench.ui.support.background import Background

if TYPE_CHECKING:
    from workbench.ui.dialogs.check import CheckSheet
    from workbench.ui.dialogs.compare import CompareSheet
    from workbench.ui.dialogs.contribute import ContributeSheet
    from workbench.ui.dialogs.export import ExportSheet
    from workbench.ui.dialogs.grid import GridSheet
    from workbench.ui.dialogs.help import KeysSheet
    from workbench.ui.dialogs.import_profile import ProfileSheet
    from workbench.ui.dialogs.instance_filter import InstancesSheet
    from workbench.ui.dialogs.location import SiteSheet
    from workbench.ui.dialogs.merge import MergeSheet
    from workbench.ui.dialogs.retune import RenewSheet
    from workbench.ui.dialogs.validate import ProveSheet
    from workbench.ui.window import Window


class Tables:
    def __init__(self, window: Window) -> None:
        self._window = window
        self._background = Background(window)
        self.backups: dict[Path, Path | None] = {}  # of each table, from before the last export that changed it

    def open_csv(self, path: Path) -> None:
        """As shapes, unless it is the list of candidates that AITER's tuner writes."""

        def is_profile() -> bool:
            from engine.tables import profile

            return profile.is_profile(path)

        def take(found: bool | UserError) -> None:
            if found is True:
                self.profile.load(path)
            else:
                self._window.shapes.open_files([path])

        self._background.run(is_profile, take, take)

    @cached_property
    def export(self) -> ExportSheet:
        from workbench.ui.dialogs.export import ExportSheet

        return ExportSheet(self._window)

    @cached_property
    def check(self) -> CheckSheet:
        from workbench.ui.dialogs.check import CheckSheet

        return CheckSheet(self._window)

    @cached_property
    def merge(self) -> MergeSheet:
        from workbench.ui.dialogs.merge import MergeSheet

        return MergeSheet(self._window)

    @cached_property
    def compare(self) -> CompareSheet:
        from workbench.ui.dialogs.compare import CompareSheet

        return CompareSheet(self._window)

    @cached_property
    def renew(self) -> RenewSheet:
        from workbench.ui.dialogs.retune import RenewSheet

        return RenewSheet(self._window)

    @cached_property
    def prove(self) -> ProveSheet:
        from workbench.ui.dialogs.validate import ProveSheet

        return ProveSheet(self._window)

    @cached_property
    def contribute(self) -> ContributeSheet:
        from workbench.ui.dialogs.contribute import ContributeSheet

        return ContributeSheet(self._window)

    @cached_property
    def profile(self) -> ProfileSheet:
        from workbench.ui.dialogs.import_profile import ProfileSheet

        return ProfileSheet(self._window)

    @cached_property
    def grid(self) -> GridSheet:
        from workbench.ui.dialogs.grid import GridSheet

        return GridSheet(self._window)

    @cached_property
    def instances(self) -> InstancesSheet:
        from workbench.ui.dialogs.instance_filter import InstancesSheet

        return InstancesSheet(self._window)

    @cached_property
    def site(self) -> SiteSheet:
        from workbench.ui.dialogs.location import SiteSheet

        return SiteSheet(self._window)

    @cached_property
    def keys(self) -> KeysSheet:
        from workbench.ui.dialogs.help import KeysSheet

        return KeysSheet(self._window)
