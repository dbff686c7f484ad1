"""AITER's dispatcher starts the very FlyDSL kernel that a row of ours names."""

import pytest

from engine.core.model import Candidate, Problem, Result, Status
from engine.ops import load_op
from tests.conformance import made_up
from tests.conformance.harness import Answer
from tests.conformance.made_up import MI300X, MI355X


@pytest.mark.slow
@pytest.mark.parametrize(("target", "pipelines"), [(MI300X, 1), (MI355X, 2)], ids=str)
def test_every_name_of_a8w8_bpreshuffle(named_aiter, target, pipelines, tmp_path):
    op = load_op("a8w8-bpreshuffle")
    reader = op.reader_of(named_aiter.tree, target)
    instances = [each for each in reader.instances if each.backend == "flydsl"]
    assert len({each.params["pipeline"] for each in instances}) == pipelines
    problems = [Problem.of("fp8", M=16, N=1536, K=512 * place) for place in range(1, len(instances) + 1)]
    results = [
        Result(problem, Candidate(instance), Status.OK, "measured", 1.0)
        for problem, instance in zip(problems, instances, strict=True)
    ]
    rows = [op.table.row(op, target, [each], reader.dialect, timed=True) for each in results]
    table = made_up.write(tmp_path / "tuned.csv", reader.dialect.header, rows)
    answers = named_aiter.answers(op.name, [table], target, problems)
    assert answers == [Answer("flydsl", each.name) for each in instances]
