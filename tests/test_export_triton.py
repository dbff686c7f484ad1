import json

import pytest
from table_boards import board_of, gemm

from engine.errors import UserError
from engine.events import Edited
from engine.model import Candidate, Instance, Status
from engine.ops.base import Incumbent
from engine.tables.triton_config import check_config, config_incumbents, export_config

CONFIGS = [{"BLOCK_SIZE_M": size, "BLOCK_SIZE_K": 128, "num_warps": 4} for size in (16, 32, 128)]
INSTANCES = [
    *(Instance(config, index, f"config {index}") for index, config in enumerate(CONFIGS)),
    Instance({"vendor": "torch"}, None, "torch"),
]
SMALL, MEDIUM, LARGE = ({**config, "NUM_KSPLIT": 1, "cache_modifier": None} for config in CONFIGS)
NAME = "gfx942-GEMM-A8W8-N=1280-K=8192.json"


def board(timings, dialect="buckets", **options):
    return board_of(timings, INSTANCES, dialect=dialect, **options)


def export(swept, path):
    return export_config(swept, list(swept.plans), path, False)


def read(path):
    return json.loads(path.read_text())


def test_a_folder_gets_a_file_per_layer_that_covers_every_m(tmp_path):
    swept = board({gemm(200): {0: 9.0, 2: 5.0}, gemm(2): {0: 2.0, 2: 5.0, None: 1.0}, gemm(9000, n=64): {1: 1.0}})
    folder = tmp_path / "configs"
    done = export(swept, folder)
    assert sorted(folder.iterdir()) == sorted(done.files)
    assert list(read(folder / NAME).items()) == [("M_LEQ_4", SMALL), ("M_LEQ_256", LARGE), ("any", LARGE)]
    assert read(folder / "gfx942-GEMM-A8W8-N=64-K=8192.json") == {"any": MEDIUM}
    again = export(swept, folder)
    assert (again.files, len(again.kept)) == ((), 3)


def test_the_wheel_gets_one_config_for_everything(tmp_path):
    export(board({gemm(1): {0: 1.0, 1: 1.2, 2: 3.0}, gemm(999, n=64): {0: 30.0, 1: 12.0, 2: 10.0}}, "any"), tmp_path)
    assert read(tmp_path / "MI300X-GEMM-A8W8.json") == {"any": CONFIGS[1]}


def test_what_was_not_tuned_is_kept(tmp_path):
    before = {"_by": "me", "M_LEQ_1": {"x": 1}, "M_LEQ_16": {"x": 2}, "M_GEQ_1024": {"x": 3}, "any": {"x": 4}}
    path = tmp_path / "mine.json"
    path.write_text(json.dumps(before))
    done = export(board({gemm(16): {0: 1.0}, gemm(9000): {2: 1.0}, gemm(1): {0: Status.WRONG}}), path)
    assert read(path) == {**before, "M_LEQ_16": SMALL, "M_GEQ_8192": LARGE}
    assert list(dict(done.missing)) == [gemm(1)]
    assert '{"x": 2}' in done.notes[0]


def test_any_follows_the_largest_m_over_several_exports(tmp_path):
    for m, kernel, expected in ((32, 1, MEDIUM), (1, 0, MEDIUM), (512, 2, LARGE)):
        export(board({gemm(m): {kernel: 1.0}}), tmp_path)
        assert read(tmp_path / NAME)["any"] == expected


def test_a_choice_by_hand_must_hold_for_its_whole_bucket(tmp_path):
    swept = board({gemm(20): {0: 1.0, 1: 2.0, 2: 3.0}, gemm(32): {0: 1.0, 1: 2.0, 2: Status.WRONG}})
    swept.apply(Edited(gemm(20), Candidate(INSTANCES[2]), False))
    assert "2 at 32×1280×8192 int8" in dict(export(swept, tmp_path).missing)[gemm(20)]
    swept.apply(Edited(gemm(20), Candidate(INSTANCES[1]), False))
    swept.apply(Edited(gemm(32), Candidate(INSTANCES[0]), False))
    assert "different ones were chosen" in dict(export(swept, tmp_path).missing)[gemm(20)]
    assert not list(tmp_path.iterdir())
    swept.apply(Edited(gemm(32), None, False))
    export(swept, tmp_path)
    assert read(tmp_path / NAME)["M_LEQ_32"] == MEDIUM


def test_a_second_sweep_does_not_churn(tmp_path):
    export(board({gemm(32): {0: 10.5, 1: 10.0}}), tmp_path)
    second = board({gemm(32): {0: 10.0, 1: 10.05}})
    assert config_incumbents(tmp_path, second.setup, INSTANCES, [gemm(32), gemm(64), gemm(32, n=64)]) == {
        gemm(32): Incumbent(Candidate(INSTANCES[1]), tuned=True),
        gemm(64): Incumbent(Candidate(INSTANCES[1]), tuned=False),
    }
    assert export(second, tmp_path).files == ()
    assert export(board({gemm(32): {0: 9.0, 1: 10.0}}), tmp_path).written == (gemm(32),)


def test_estimates_need_leave(tmp_path):
    assert export(board({gemm(1): {0: 1.0}}, device="emulator"), tmp_path).missing
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("content", ["{", "[]", '{"name": "package"}', '{"any": 3}'])
def test_another_kind_of_file_is_refused_before_anything_is_written(tmp_path, content):
    (tmp_path / NAME).write_text(content)
    with pytest.raises(UserError, match="not a Triton config"):
        check_config(tmp_path / NAME)
    with pytest.raises(UserError, match="not a Triton config"):
        export(board({gemm(1, n=64): {0: 1.0}, gemm(1): {0: 1.0}}), tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == [content]


@pytest.mark.parametrize(("name", "cause"), [("a/b", "does not exist"), ("tuned.csv", "name a .json file")])
def test_paths_that_cannot_take_configs(tmp_path, name, cause):
    with pytest.raises(UserError, match=cause):
        check_config(tmp_path / name)
