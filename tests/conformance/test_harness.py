"""The harness sees each kind of outcome, on tables whose outcome is plain from AITER's source."""

from engine.core.model import Problem, Target
from engine.ops import load_op
from tests.conformance.harness import Answer
from tests.support.table_files import row, table

MI300X = Target("gfx942", 304)


def test_a_row_a_default_an_error_and_a_failed_build(aiter, tmp_path):
    names = {each.kernel_id: each.name for each in load_op("a8w8").instances(aiter.tree, MI300X)}
    problems = [Problem.of("int8", M=m, N=1280, K=8192) for m in (30, 100)]

    def answers(*rows):
        return aiter.answers("a8w8", [table(tmp_path / "t.csv", *rows)], MI300X, problems)

    assert answers(row(32, split_k=2), row(128, cu_num=80)) == [Answer("ck", names[34], 4), Answer("ck", names[13])]
    assert {each.backend for each in answers(row(32), row(32, kernel=3))} == {"raises"}
    assert {each.backend for each in answers(row(32, kernel=900))} == {"unbuilt"}
