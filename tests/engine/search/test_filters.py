import pytest

from engine.core.errors import UserError
from engine.core.targets import amd_targets
from engine.ops import load_op
from engine.search import filters

OP = load_op("a8w8")


@pytest.fixture(scope="module")
def instances(tree):
    return filters.tunable(OP.instances(tree, amd_targets()[0]))


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("", lambda p: True),
        ("m<=32", lambda p: p["MPerBLOCK"] <= 32),
        ("M > 64  k = 64, 128", lambda p: p["MPerBLOCK"] > 64 and p["KPerBLOCK"] in (64, 128)),
        ("Interwave v1,v2", lambda p: p["LOOP_SCHED"] == "Interwave" and p["PIPELINE_VERSION"] < 3),
        ("threads=64", lambda p: p["BLOCK_SIZE"] == 64),
        ("16x64x512", lambda p: (p["MPerBLOCK"], p["NPerBLOCK"], p["KPerBLOCK"]) == (16, 64, 512)),
    ],
)
def test_a_filter_keeps_the_instances_that_meet_every_term(instances, text, rule):
    kept = [each for each in instances if filters.admits(OP, each, text)]
    assert kept and kept == [each for each in instances if rule(each.params)]


@pytest.mark.parametrize(("text", "words"), [("m<=big", "m<=big"), ("q=3", "q=3"), ("v9", "no instance of a8w8")])
def test_a_filter_that_is_wrong_or_leaves_nothing_is_refused(instances, text, words):
    with pytest.raises(UserError, match=words):
        filters.require_some(OP, instances, text)


def test_the_facets_are_the_tile_the_scheduler_and_the_pipeline(instances):
    *dimensions, scheduler, pipeline = filters.facets(OP, instances)
    assert [facet.dimension for facet in dimensions] == ["m", "n", "k", "threads"]
    assert scheduler.values == ("interwave", "intrawave") and {"v1", "v3"} < set(pipeline.values)
    assert filters.parse(str(dimensions[0].term(["16", "32"]))) == (dimensions[0].term(["16", "32"]),)
