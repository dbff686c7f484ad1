"""The rules that derive CK instances, what `--tile` asks of them, and CK's own list."""

import pytest

from engine.core.errors import UserError
from engine.ops import load_op
from engine.ops.ck.tiles.design import Design
from engine.ops.ck.tiles.library import library_designs
from engine.ops.ck.tiles.request import request_for, requested_designs
from tests.support.kernels import MI300X, MI355X
from tests.support.tiles import OPS


@pytest.fixture(params=["tree", "today"])
def aiter(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("target", [MI300X, MI355X], ids=str)
@pytest.mark.parametrize("name", OPS)
def test_the_rules_accept_every_instance_of_aiters_and_name_it_as_aiter_does(aiter, name, target):
    op = load_op(name)
    rules, listed = op.tile_rules, [each for each in op.instances(aiter, target) if each.backend == "ck"]
    assert {rules.fault(rules.design(each), target) for each in listed} == {""}
    assert [rules.instance(each.params, 0, listed).name for each in listed] == [each.name for each in listed]
    assert not any(rules.derive(rules.design(each), target, listed).is_new for each in listed if each.kernel_id)
    same = [each for each in listed if rules.derive(rules.design(each), target) == each]
    assert len(same) > 0.6 * len(listed)  # the others have narrower stores, or another shuffle


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a8w8", "40x64x128", "M must be a multiple of 16"),
        ("a8w8", "0x64x128", "M must be a multiple of 16"),
        ("a8w8", "64x64x192", "K must be a power of two"),
        ("a8w8", "48x64x128,2x2", "M must be a multiple of 32"),
        ("a8w8", "128x128x128,2x4", "at most 256 threads"),
        ("a8w8", "128x128x128,0x4", "1, 2 or 4 waves"),
        ("a8w8", "256x256x256", "128 KiB of LDS, and gfx942 has 64"),
        ("a8w8", "256x256x128,v4", "128 KiB of LDS"),
        ("a8w8", "256x256x64,1x2", "512 sums"),
        ("a8w8", "64x64x128,v3,interwave", "v3 has only the intrawave scheduler"),
        ("a8w8", "16x64x64,1x4,v3", "needs a load for each of the 256 threads"),
        ("a8w8-bpreshuffle", "64x64x128,xdl32", "must be 16×16"),
        ("a8w8-bpreshuffle", "32x64x128,v3", "64 rows of the tile for each wave"),
        ("a8w8-bpreshuffle", "64x64x128,v4", "must be v1, v2 or v3"),
        ("a8w8-blockscale", "64x64x64", "at least a block of scales"),
        ("a8w8-blockscale", "64x96x128", "must divide a block of scales"),
        ("a8w8-blockscale", "64x256x128,v3", "one scale of W a step"),
        ("a8w8", "64x64", "is no tile"),
        ("a8w8", "64x64x64,fast", "has 'fast'"),
        ("a8w8", "64x64x64,v1,v2", "has 'v2' too"),
    ],
)
def test_an_invalid_choice_is_refused_with_its_reason(name, text, words):
    with pytest.raises(UserError, match=words):
        requested_designs(load_op(name).tile_rules, text, MI300X)


def test_a_tile_asks_for_each_pipeline_with_as_many_waves_as_fit():
    rules = load_op("a8w8").tile_rules
    designs = requested_designs(rules, " 48×64X256", MI300X)
    assert {(each.waves, each.xdl) for each in designs} == {((1, 4), 16)} and len(designs) == 7
    assert [requested_designs(rules, request_for(each), MI300X) for each in designs] == [[each] for each in designs]
    assert requested_designs(rules, "256x256x256", MI355X)  # which has more LDS


def test_a_new_instance_does_not_take_the_name_of_a_listed_one(tree):
    op, design = load_op("a8w8-blockscale"), Design(64, 256, 128, (2, 2), 32, 1)  # AITER's has 1×4 waves
    listed = op.instances(tree, MI300X)
    names = {each.name for each in listed}
    assert op.tile_rules.derive(design, MI300X).name in names
    assert op.tile_rules.derive(design, MI300X, listed).name not in names


@pytest.mark.parametrize("name", OPS)
def test_cks_library_is_read_from_the_tree(tree, name, tmp_path):
    op = load_op(name)
    rules, designs = op.tile_rules, library_designs(op.tile_rules, tree.ck)
    listed = {rules.design(each) for each in op.instances(tree, MI300X) if each.backend == "ck"}
    assert len(listed & {*designs}) >= 19
    assert name != "a8w8" or Design(32, 128, 256, (1, 4), 32, 3) in designs
    assert library_designs(rules, tmp_path) == []
