"""Frames as people have them, and arguments that are wrong."""

import csv

import numpy as np
import pandas as pd
import pytest

from engine.ops import NAMES, load_op
from engine.shapes.read import read_shapes
from tests.support import models
from workbench import api
from workbench.api.shapes import shapes_by_op
from workbench.cli.main import main

PLAIN = pd.DataFrame({"M": [1, 16], "N": 1408, "K": 4096, "dtype": ["int8", "fp8"]})
FORMS = {
    "lower case": PLAIN.rename(columns=str.lower),
    "spaces and capitals": PLAIN.rename(columns=lambda name: f" {name.upper()} "),
    "floats": PLAIN.astype({"M": float, "N": np.float32, "K": "Float64"}),
    "text and categories": PLAIN.astype({"M": str, "N": "category", "dtype": "category"}),
    "sizes in the index": PLAIN.set_index(["N", "K"]),
    "an index that repeats": PLAIN.set_axis(["a", "a"]),
    "an index beside its column": PLAIN.set_index("M", drop=False),
    "other columns": pd.concat([pd.DataFrame({"note": ["#1", "a,\n'b'"], 7: [[1], None]}), PLAIN], axis=1),
    "an empty row": PLAIN.reindex([0, 9, 1]),
    "an empty row among layers": PLAIN.assign(layer="a").reindex([0, 9, 1]),
    "a total": pd.concat([PLAIN, PLAIN.sum(numeric_only=True).to_frame("Total").T]),
    "a total in a column": pd.concat([PLAIN, PLAIN.head(1) * 2]).assign(name=[*"ab", "Sum"])[["name", *PLAIN]],
    "torch's dtypes": PLAIN.drop(columns="dtype").assign(q_dtype_w=["torch.int8", "torch.float8_e4m3fnuz"]),
    "an op": PLAIN.assign(Op=["A8W8", None]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_frame_has_the_same_problems(form):
    frame = FORMS[form].copy()
    (shapes,) = shapes_by_op([frame], None, "a8w8", None, None).values()
    assert list(map(str, shapes.problems)) == ["1×1408×4096 int8", "16×1408×4096 fp8"]
    pd.testing.assert_frame_equal(frame, FORMS[form])


def test_every_ops_audit_can_be_passed_back():
    ops = list(map(load_op, NAMES))
    wanted = {op.name: read_shapes([op.example_shapes], op, None, None).problems for op in ops}
    rows = [
        {"op": op, **dict(each.sizes), "dtype": each.dtype, "us": 1.0, "source": "table"}
        for op in wanted
        for each in wanted[op]
    ]
    found = shapes_by_op([pd.DataFrame(rows)], None, "a8w8", None, None)
    assert {op: shapes.problems for op, shapes in found.items()} == wanted


def test_an_audit_has_the_commands_rows_and_keeps_its_layers_when_passed_back(tmp_path, capsys):
    config = models.save(tmp_path, models.DEEPSEEK_V3)
    audit = api.audit(config, tp=8, gpu="MI325X")
    main(["audit", str(config), "--tp", "8", "--gpu", "MI325X", "--csv"])
    printed = list(csv.DictReader(capsys.readouterr().out.splitlines()))
    names = ["op", "layer", "dtype", "state", "kernel"]
    assert audit[names].to_dict("records") == [{name: row[name] for name in names} for row in printed]
    assert audit.op.nunique() > 1 and audit.token.dtype == audit.M.dtype == audit.calls.dtype == "Int64"
    assert audit.share.sum() == pytest.approx(1) and set(audit.source[audit.us.notna()]) <= {"table", "estimated"}

    some = audit[(audit.state != "unsupported") & ((audit.M == 16) | (audit.token == 16)).fillna(False)]
    columns = ["op", "gpu", "layer", "calls", "state", "kernel", "us"]
    again = api.audit(some)
    assert sorted(again[columns].to_numpy().tolist()) == sorted(some[columns].to_numpy().tolist())


def test_a_ranking_has_the_commands_rows(tmp_path, capsys, caplog):
    (tmp_path / "s.csv").write_text("M,N,K\n1,1408,4096\n5,136,100\n")
    ranked = api.rank("s.csv", top=np.int64(3))
    main(["rank", "-i", "s.csv", "--top", "3"])
    printed = list(csv.DictReader(capsys.readouterr().out.splitlines()))
    assert [(row.instance, row.kernelName, f"{row.us:.4f}") for row in ranked.itertuples()] == [
        (row["kernelId"] or "default", row["kernelName"], row["estimated_us"]) for row in printed
    ]
    assert list(ranked["rank"]) == [1, 2, 3] and set(ranked.source) == {"estimated"}
    assert "5×136×100 int8: no instance supports it" in caplog.text
    pd.testing.assert_frame_equal(api.rank(ranked, top=3), ranked)
    assert list(api.rank(pd.DataFrame({"M": [5], "N": 136, "K": 100}))) == list(ranked)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: api.rank(PLAIN.assign(M=[1, 2.5]).set_axis(["a", "b"])), "the DataFrame, row 'b': M is '2.5'"),
        (lambda: api.rank(PLAIN.assign(K=[np.nan, 64])), "the DataFrame, row 0: K is empty"),
        (lambda: api.rank(PLAIN.drop(columns="K")), "the DataFrame: the header has no column K"),
        (lambda: api.rank(pd.concat([PLAIN, PLAIN[["M"]]], axis=1)), "has the column M twice"),
        (lambda: api.rank(pd.concat({"a": PLAIN}, axis=1)), "several levels"),
        (lambda: api.rank(PLAIN.head(0)), "holds no shapes"),
        (lambda: api.rank(PLAIN.assign(op="a8w9")), "a8w9"),
        (lambda: api.rank(PLAIN.assign(op="a8w8"), op="bf16"), "holds no shapes of bf16"),
        (lambda: api.rank([(1, 128, 512)]), "shapes is a tuple, but must be a path or a DataFrame"),
        (lambda: api.rank("absent.csv"), "absent.csv: cannot be read"),
        (lambda: api.rank(PLAIN, top=-1), "top is -1, but must be a whole number of 0 or more"),
        (lambda: api.rank(PLAIN, gpu=0), "gpu is 0, but must be a string"),
        (lambda: api.audit(PLAIN, op="a8w8"), "pass gpu=…, such as gpu='MI300X' or gpu='MI355X'"),
        (lambda: api.audit(PLAIN, gpu="MI300X"), "pass op=…"),
        (lambda: api.audit("x" * 5000), "too long"),
        (lambda: api.sweep(), "nothing to sweep"),
        (lambda: api.sweep(PLAIN, device="cpu"), "device is 'cpu', but must be 'gpu' or 'emulator'"),
        (lambda: api.sweep(PLAIN, instances=["x"]), "an instance's id is 'x'"),
        (lambda: api.sweep(PLAIN, budget=9, space="list"), "budget=… is for a wide search, and space='list' tries"),
        (lambda: api.sweep(PLAIN, session="no/s.ckw"), "the folder no does not exist"),
        (lambda: api.check(PLAIN), "the DataFrame: not a tuned table"),
        (lambda: api.compare(PLAIN, PLAIN), "the DataFrame a: not a tuned table"),
        (lambda: api.read_session(PLAIN), "path is a DataFrame, but must be a path"),
        (lambda: api.read_session("absent.ckw"), "absent.ckw"),
    ],
)
def test_bad_input_raises_the_one_error(call, words):
    with pytest.raises(api.Error) as raised:
        call()
    assert words in str(raised.value)
