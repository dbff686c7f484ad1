import gzip
import json

import pytest

from engine.core.errors import UserError
from engine.core.model import Target
from engine.ops import load_op
from engine.shapes import files, read
from engine.shapes.models import is_model
from engine.shapes.workload import read_workload
from tests.support.traces import BF16, FP8, MI300X, Trace


def found(*paths):
    entries = read_workload(paths).entries
    return [(each.op, str(each.problems[0]), each.layer, each.calls, each.traced_us) for each in entries]


@pytest.fixture
def eager():
    trace = Trace()
    for number, us in enumerate((10, 20)):
        with trace.module(f"Block_{number}"), trace.module(f"Mlp_{number}"):
            with trace.module(f"Up_{number}"):
                trace.linear(8, 512, 128, us)
            trace.kernel('silu<}, {"ph": 1}, {"ph">', 5)
    trace.linear(8, 1000, 128, 60)
    return trace


EAGER = [("bf16", "8×512×128 bf16", "Mlp.Up", 2, 15), ("bf16", "8×1000×128 bf16", "1000×128", 1, 60)]


@pytest.mark.parametrize(("name", "indent"), [("a.json", None), ("a.json.gz", 2), ("a.txt", 0)])
def test_nested_ops_count_once_with_their_kernels_time(eager, tmp_path, name, indent):
    path = eager.write(tmp_path / name, indent)
    workload = read_workload([path, path])
    assert found(path) == EAGER and not is_model(path)
    assert workload.target == Target("gfx942", 304, "MI300X")
    assert workload.notices == (f"{path}: its GEMMs take 90% of the card's busy time",)


@pytest.mark.parametrize("chunk", [100, 157, 1000])
def test_neither_chunks_nor_the_order_of_events_matter(eager, tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(files, "CHUNK", chunk)
    path = tmp_path / "a.json"
    path.write_text(
        json.dumps({"traceEvents": eager.events[::-1], "deviceProperties": [MI300X], "b": [{"id": 1}] * 99})
    )
    assert found(path) == EAGER and read_workload([path]).target.name == "MI300X"


def test_traces_add_up_and_one_op_can_be_taken_from_them(eager, tmp_path):
    other = Trace()
    other.linear(8, 512, 128, 45)
    with other.op("aiter::gemm_a8w8", ((8, 128), FP8), ((64, 128), FP8)):
        other.kernel("ck", 3)
    paths = [eager.write(tmp_path / "a.json"), other.write(tmp_path / "b.json")]
    assert found(*paths)[0] == ("bf16", "8×512×128 bf16", "Mlp.Up", 3, 25)
    shapes = read.read_shapes(paths, load_op("bf16"), None, None)
    assert list(shapes.calls.values()) == [3, 1] and shapes.notices[-1].endswith("left out: a8w8 (1)")


X, W, X8, W8 = ((8, 256), BF16), ((64, 256), BF16), ((8, 256), FP8), ((64, 256), FP8)


@pytest.mark.parametrize(
    ("name", "inputs", "op", "problem"),
    [
        ("aiter::gemm_a16w16", (((2, 4, 256), BF16), W, ((64,), BF16), "6"), "bf16", "8×64×256 bf16-f32out-bias"),
        ("aiter::gemm_a8w8_ck", (((8, 256), "signed char"), ((64, 256), "signed char")), "a8w8", "8×64×256 int8"),
        ("aiter::gemm_a8w8_bpreshuffle", (X8, W8), "a8w8-bpreshuffle", "8×64×256 fp8"),
        ("aiter::gemm_a8w8_blockscale_ck", (X8, W8), "a8w8-blockscale", "8×64×256 fp8"),
        ("aiter::gemm_a8w8_blockscale_bpreshuffle", (X8, W8), "a8w8-blockscale-bpreshuffle", "8×64×256 fp8"),
        ("aiter::gemm_a4w4", (((8, 128), "unsigned char"),) * 2, "a4w4-blockscale", "8×8×256 fp4"),
        ("aiter::batched_gemm_bf16", (((2, 8, 256), BF16), ((2, 64, 256), BF16)), "bf16-batched", "2×8×64×256 bf16"),
        ("vllm::rocm_unquantized_gemm", (X, W, None), "bf16", "8×64×256 bf16"),
        ("aten::mm", (X, ((256, 64), BF16)), "aten::mm", "8×64×256 bf16"),  # its weights are not contiguous in K
        ("aten::_scaled_mm", (X8, ((256, 64), FP8)), "aten::_scaled_mm", "8×64×256 fp8"),
        ("aiter::gemm_a6w6", (X, W), "aiter::gemm_a6w6", "8×64×256 bf16"),
        ("aiter::gemm_a8w8", (X, W), "aiter::gemm_a8w8", "8×64×256 bf16"),
    ],
)
def test_each_op_is_known_by_its_inputs(tmp_path, name, inputs, op, problem):
    trace = Trace()
    with trace.op("vllm::some_gemm_wrapper", X) if "::" not in op else trace.module("A"), trace.op(name, *inputs):
        trace.kernel("first", 2)
        trace.kernel("second", 3)
    (entry,) = read_workload([trace.write(tmp_path / "a.json")]).entries
    assert (entry.op, str(entry.problems[0]), entry.traced_us) == (op, problem, 5)
    assert bool(entry.unsupported) == ("::" in op)


@pytest.mark.parametrize(
    ("weights", "scales", "masked", "count", "inner", "wanted"),
    [
        (FP8, "5", False, 21, None, ((5, 512, 128, 16, 4), "fp8-block")),
        (FP8, "2", True, 21, None, ((5, 512, 128, 16, 4), "fp8")),
        (FP8, "2", True, 31, None, ((5, 512, 128, 16, 3), "fp8")),
        (FP8, "2", True, 23, None, "spare slot"),
        ("c10::Float4_e2m1fn_x2", "3", False, 31, "c10::Float4_e2m1fn_x2", ((5, 512, 128, 16, 4), "fp4")),
        ("c10::Float4_e2m1fn_x2", "3", False, 31, None, "tokens are quantised to"),
    ],
)
def test_a_moe_layer_is_one_entry_with_aiters_key(tmp_path, weights, scales, masked, count, inner, wanted):
    trace, packing = Trace(), 1 if weights == FP8 else 2
    matrices = ((16, 256, 512 // packing), weights), ((16, 512, 128 // packing), weights)
    routing = ((5, 4), "float"), ((5, 4), "int"), ((65,), "int") if masked else None
    with trace.op(
        "aiter::fused_moe_", ((5, 512), BF16), *matrices, *routing, "0", scales, "False", *[None] * (count - 9)
    ):
        trace.kernel("sort", 1)
        with trace.op("aiter::ck_moe_stage1" if inner else "aten::empty", ((5, 256), inner or BF16)):
            trace.kernel("stage1", 7)
    (entry,) = read_workload([trace.write(tmp_path / "a.json")]).entries
    assert entry.traced_us == 8
    if isinstance(wanted, str):
        assert wanted in entry.unsupported
    else:
        assert [(each.shape, each.dtype) for each in entry.problems] == [((*wanted[0], n), wanted[1]) for n in (1, 2)]


def captures(path, labelled=True):
    trace = Trace()
    for batch in (8, 16):
        with trace.capture(batch if labelled else None):
            trace.linear(batch, 512, 128)
            trace.kernel("silu")
            trace.linear(batch, 128, 256)
    return trace.write(path)


def replays(path, *steps):
    trace = Trace()
    for batch, first, second in steps:
        trace.replay([("Cijk", first), ("silu", 1), ("__amd_rocclr_fillBuffer", 1), ("Cijk", second)], batch)
    return trace.write(path)


def test_a_replay_takes_its_shapes_from_the_capture_that_fits_its_batch(tmp_path):
    capture, replay = captures(tmp_path / "c.json"), replays(tmp_path / "r.json", (13, 10, 4), (16, 20, 6))
    for paths in ((capture, replay), (replay, capture)):
        assert [(each[1], *each[3:]) for each in found(*paths)] == [
            *(("16×512×128 bf16", 2, 15), ("16×128×256 bf16", 2, 5)),
            *(("8×512×128 bf16", 0, None), ("8×128×256 bf16", 0, None)),
        ]


def test_a_replay_is_never_joined_by_a_guess(tmp_path, eager):
    replay, capture = replays(tmp_path / "r.json", (32, 10, 4)), captures(tmp_path / "c.json")
    with pytest.raises(UserError, match=r"only replays graphs.*capture"):
        read_workload([replay])
    cases = {
        eager.write(tmp_path / "e.json"): "trace of the graph's capture",
        capture: "No capture that was given",
        captures(tmp_path / "u.json", labelled=False): "Captures of different shapes",
    }
    for other, why in cases.items():
        assert any(
            why in each and "1 replay of a graph left out" in each for each in read_workload([replay, other]).notices
        )
    assert {each[3:] for each in found(replay, capture)} == {(1, None)}


def test_traces_that_are_refused(eager, tmp_path, monkeypatch):
    whole = eager.write(tmp_path / "a.json").read_bytes()
    cases = {
        "cut short": whole[:-200],
        "cannot be read": gzip.compress(whole)[:-30],
        "record_shapes=True": whole.replace(b"Input Dims", b"other"),
        "NoneType": whole.replace(b'"dur": 60', b'"dur": NaN'),
        "has no GEMM": b'{"traceEvents": []}',
        "not as torch's profiler writes it": whole.replace(b'"ts"', b'"when"'),
    }
    for message, content in cases.items():
        (tmp_path / "b.json").write_bytes(content)
        with pytest.raises(UserError, match=message):
            read_workload([tmp_path / "b.json"])
    with (tmp_path / "a.json").open("ab") as sparse:
        sparse.truncate(read.MOST_TRACE_BYTES + 1)
    with pytest.raises(UserError, match="at most 4 GiB"):
        read_workload([tmp_path / "a.json"])
    monkeypatch.setattr(read, "MOST_TRACE_BYTES", len(whole) - 1)
    with pytest.raises(UserError, match="at most"):
        read_workload([eager.write(tmp_path / "a.json.gz")])


def test_the_real_traces(samples):
    """The times are checked against a plain reading, in which a kernel names the `aten::mm` that launched it."""
    path = samples / "traces/eager.json.gz"
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    products = {
        each["args"]["External id"]: each["args"]["Input Dims"] for each in events if each["name"] == "aten::mm"
    }
    us = {}
    for each in events:
        if each["cat"] == "kernel" and (dims := products.get(each["args"].get("External id"))):
            us.setdefault((dims[0][0], dims[1][1], dims[0][1]), []).append(each["dur"])
    entries = read_workload([path]).entries
    assert [each.calls for each in entries] == [36, 36, 36, 36, 1]
    totals = {each.problems[0].shape: each.calls * each.traced_us for each in entries}
    assert totals == pytest.approx({shape: sum(times) for shape, times in us.items()})
    joined = read_workload(sorted(samples.glob("traces/replay*.gz"))).entries
    assert [(each.layer, each.calls) for each in joined] == [(each.layer, each.calls) for each in entries]
    assert all(each.problems[0].shape[0] == 32 and each.traced_us for each in joined)
