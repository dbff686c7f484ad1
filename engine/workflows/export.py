"""Exporting from a saved session. It needs no AITER tree, no compiler and no GPU, and only reads the session."""

from pathlib import Path

from engine.bundle.folder import SESSION, write_folder
from engine.bundle.writing import make_bundle
from engine.core.commands import ExportBundle
from engine.core.errors import UserError
from engine.core.events import Bundled, Edited
from engine.search.min_kernels import MinKernels, min_kernels
from engine.session.boards import Boards
from engine.session.leaderboard import Leaderboard
from engine.session.store import Session


class SavedSession:
    """A copy in memory, so that a bundle holds the very results that decided it, even while a sweep goes on."""

    def __init__(self, path: Path, setup: int | None = None) -> None:
        self._path, self._session = path, Session(copy_of=path)
        try:
            self.boards = self._session.boards(setup)
            if not (self.boards.audit or any(board.plans for board in self.boards.values())):
                raise UserError(f"{path}: the session has no results")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._session.close()

    def bundle(self, command: ExportBundle) -> Bundled:
        """A bundle that is there is kept beside the new one if it has other tables, or results that this lacks."""
        path = command.path
        if path.suffix.lower() in (".csv", ".json") and not path.is_dir():
            cause = f"{self._path} holds a workload, whose bundle is a folder"
            raise UserError(
                f"{cause}: name one with -o, or give --op for the table of one op ({', '.join(self.boards)})"
            )
        is_foreign = (path / SESSION).resolve() != self._path.resolve()
        return make_bundle(
            command, self.boards, lambda files: write_folder(path, files, self._session.save_as, is_foreign)
        )


def board_of(boards: Boards, op: str | None) -> Leaderboard:
    """The results of this op, or of the only one that has any."""
    swept = {name: board for name, board in boards.items() if board.plans}
    if not swept:
        raise UserError("the session has no results")
    if op is None and len(swept) > 1:
        raise UserError(f"the session has results of {', '.join(swept)}: choose one with --op")
    if op is not None and op not in swept:
        raise UserError(f"the session has no results of {op}, only of {', '.join(swept)}")
    return swept[op or next(iter(swept))]


def use_fewest_kernels(board: Leaderboard) -> MinKernels:
    """Break ties so that the rows share few kernels, among those that need no further check."""
    found = min_kernels(board, board.plans, can_check=False)
    for problem, candidate in found.changes.items():
        board.apply(Edited(problem, candidate, False))
    return found
