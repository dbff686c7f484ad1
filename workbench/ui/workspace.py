"""The interface between the window and its dialogs."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from engine.core.commands import Command, Export, Options
from engine.core.model import Candidate, Instance
from engine.ops.base import Op
from engine.session.boards import Boards
from engine.session.leaderboard import Leaderboard
from workbench.ui.feed import EventFeed
from workbench.ui.panes import Panes
from workbench.ui.setup.key import SetupKey
from workbench.ui.setup.selectors import Selectors
from workbench.ui.shapes.input import ShapesInput
from workbench.ui.shapes.shape_list import ShapeList
from workbench.ui.shapes.workload_list import WorkloadList
from workbench.ui.sweep_controls import SweepControls


class Workspace:
    """All that a dialog may read from the window or ask of it. It exposes no widget."""

    def __init__(
        self,
        selectors: Selectors,
        shapes: ShapesInput,
        panes: Panes,
        sweeps: SweepControls,
        feed: EventFeed,
        *,
        post: Callable[[Command], None],
        open_files: Callable[[Sequence[Path]], None],
        begin_export: Callable[[Export, Callable[[], None] | None], None],
        inspect: Callable[[Candidate], None],
    ) -> None:
        self._selectors, self._panes, self._sweeps, self._feed = selectors, panes, sweeps, feed
        self._shapes = shapes
        self.backups: dict[Path, Path | None] = {}  # of each table, from before the last export that changed it
        self.instances_changed = sweeps.cost_preview.changed
        # Commands and files.
        self.post, self.open_files, self.sweep_anew = post, open_files, sweeps.sweep
        self.export_command, self.begin_export = panes.results.export_command, begin_export
        self.try_tile, self.inspect = sweeps.try_tile, inspect
        # Changes to the next sweep.
        self.use_table, self.use_filter, self.move_to = selectors.use_table, selectors.use_filter, selectors.move_to
        self.paste_shapes, self.open_examples = shapes.paste, shapes.open_examples
        self.add_shapes, self.replace_shapes = shapes.include, shapes.replace
        self.open_shapes = shapes.open_files
        # Output.
        self.show_status, self.add_notice = sweeps.status.note, sweeps.banner.add
        self.show_above_results, self.show_comparison = panes.results.banner.show_message, panes.plot.show_comparison

    @property
    def op(self) -> Op:
        return self._selectors.op

    @property
    def setup_key(self) -> SetupKey:
        return self._selectors.setup_key

    @property
    def options(self) -> Options:
        """Those of the next sweep."""
        return self._selectors.options()

    @property
    def local_options(self) -> Options:
        """Options whose AITER and CK folders are on this machine, even when sweeps run on another."""
        return self._selectors.local

    @property
    def shapes(self) -> ShapeList:
        return self._shapes.model.shape_list

    @property
    def workload(self) -> WorkloadList | None:
        """The workload that is listed, with its audit. `op` and `shapes` are then those of the current row's op."""
        return self._shapes.model.workload

    @property
    def instances(self) -> Sequence[Instance]:
        """The op's instances; empty until the engine has listed them."""
        return self._sweeps.cost_preview.instances.get(self.op.name, ())

    @property
    def busy(self) -> bool:
        return self._sweeps.busy

    @property
    def session_path(self) -> Path | None:
        return self._sweeps.sessions.path

    @property
    def has_results(self) -> bool:
        return self._panes.results.model.board is not None

    @property
    def shown_ops(self) -> list[str]:
        """Those that have results in the table."""
        return [op for op, board in self._panes.results.model.boards.items() if board.plans]

    @property
    def unswept(self) -> int:
        """How many of the rows shown have not been swept."""
        return self._panes.results.model.states()["not swept"]

    def hold_results(self) -> AbstractContextManager[Leaderboard | None]:
        """Freeze the results from now until a background job leaves this context, in which it may read them."""
        return self._feed.hold(self.op.name)

    def hold_boards(self) -> AbstractContextManager[Boards]:
        """Likewise for all of the session's ops, with its workload."""
        return self._feed.hold_all()
