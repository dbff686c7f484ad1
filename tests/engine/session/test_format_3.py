"""A session that the first release of format 3 wrote: a sweep on a simulated MI308X."""

import shutil
from pathlib import Path

from engine.core.paths import ROOT
from engine.session.store import read_board


def test_it_opens_with_what_an_export_needs_to_know_of_aiter(tmp_path):
    board = read_board(Path(shutil.copy(ROOT / "tests/data/format-3.ckw", tmp_path)))
    assert (board.dialect.aiter, board.dialect.key) == ("AITER 0.1.7.post2.dev18", ("cu_num",))
    assert len(board.started.instances) == 87
    small, large = board.plans.values()
    assert (small.calls, large.calls, large.shipped) == (120, 3, ())
    shipped = {(row.problem.shape[0], row.choice.kernel_id, row.choice.us) for row in small.shipped}
    assert shipped == {(32, 34, 19.9841), (64, 34, 19.6589), (128, 30, 23.3376)}
    assert [each.size.shape[0] for each in small.displaced] == [16, 2]
    row = board.row(small.problem)
    assert (row.candidate.instance.kernel_id, row.result.us, row.blocker) == (34, 44.0, "")
    assert [(check.case.problem.shape[0], check.us) for check in row.result.checks] == [(15, None), (2, 44.0)]
