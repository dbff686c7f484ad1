import gzip
import json
import os
from collections import Counter
from pathlib import Path

import pytest

from engine.core.errors import MissingOption, UserError
from engine.core.model import Target
from engine.shapes.workload import parse_workload, read_workload
from tests.support import models
from tests.support.table_boards import MI300X
from tests.support.traces import Trace

MOE = "1024, 512, 8, 2, 'ActivationType.Silu', " + "'torch.bfloat16', " * 3 + "'QuantType.No', True, False"


def miss(table, more=""):
    return f"[aiter] shape is M:16, N:1280, K:8192{more}, not found tuned config in /x/{table}, will use default!\n"


def listed(workload):
    return [(each.op, str(each.problems[0]), each.calls) for each in workload.entries]


def test_a_log_gives_every_ops_misses_once_and_its_gpu(tmp_path):
    log = (
        miss("a8w8_blockscale_tuned_gemm.csv")
        + miss("a8w8_tuned_gemm.csv", ", q_dtype_w:torch.int8")
        + miss("bf16_tuned_gemm.csv", " dtype='torch.bfloat16' otype='torch.float32' bias=True, scaleAB=False")
        + f"[aiter] [fused_moe] using 2stage default for ('gfx950', 256, 4, {MOE}) \n"
    )
    (tmp_path / "a.log").write_text(log * 2)
    (tmp_path / "b.log.gz").write_bytes(gzip.compress(log.encode()))
    workload = read_workload([tmp_path / "a.log", tmp_path / "b.log.gz"])
    assert [(each.op, each.problems[0].dtype, len(each.problems), each.layer) for each in workload.entries] == [
        ("a8w8-blockscale", "fp8", 1, "1280×8192"),
        ("a8w8", "int8", 1, "1280×8192"),
        ("bf16", "bf16-f32out-bias", 1, "1280×8192"),
        ("moe-2stage", "bf16", 2, "8 experts 1024×512"),
    ]
    assert all(each.missed and each.calls is None for each in workload.entries)
    assert (workload.target.gfx, workload.target.cu_num, workload.notices) == ("gfx950", 256, ())


@pytest.mark.parametrize(
    ("line", "gpu"),
    [
        (f"[fused_moe] using 2stage default for (80, 4, {MOE}) ", Target("gfx942", 80, "MI308X")),
        (f"[fused_moe] using 2stage default for (4, {MOE}) ", None),
        ("found padded_M: 32, N:1, K:2 is tuned on cu_num = 304 in a.csv", MI300X),
        ("Using E=8,N=3584,device_name=AMD_Instinct_MI325X.json", Target("gfx942", 304, "MI325X")),
        (f"AMD Instinct MI300X\n[fused_moe] using 2stage default for ('gfx942', 38, 4, {MOE})", Target("gfx942", 38)),
    ],
)
def test_how_a_log_names_its_gpu(line, gpu):
    assert parse_workload(miss("a8w8_blockscale_tuned_gemm.csv") + line).target == gpu


def test_files_from_different_gpus_need_a_choice():
    log = "".join(f"[fused_moe] using 2stage default for ({gpu}, 4, {MOE})\n" for gpu in (304, 256))
    with pytest.raises(MissingOption, match=r"different GPUs.*--gpu"):
        parse_workload(log)
    assert "but the GPU that was chosen is MI300X" in parse_workload(log, target=MI300X).notices[0]


def test_a_miss_that_leaves_its_op_or_dtype_open_is_listed_with_the_cure():
    log = miss("mine.csv") + miss("a8w8_tuned_gemm.csv") + miss("a8w8_tuned_gemm.csv", ", q_dtype_w:torch.uint8")
    reasons = [each.unsupported for each in parse_workload(log).entries]
    assert [words in why for words, why in zip(("--op", "--dtype", "uint8"), reasons, strict=True)] == [True] * 3
    settled = parse_workload(log, "a8w8-blockscale", "fp8")
    assert listed(settled)[:2] == [("a8w8-blockscale", "16×1280×8192 fp8", None), ("a8w8", "16×1280×8192 fp8", None)]


def test_aiters_own_lists_name_their_op(tree):
    wanted = {
        "a4w4_blockscale_untuned_gemm": "a4w4-blockscale",
        "a8w8_blockscale_untuned_gemm": "a8w8-blockscale",
        "a8w8_bpreshuffle_untuned_gemm": "a8w8-bpreshuffle",
        "a8w8_untuned_batched_gemm": "a8w8-batched",
        "bf16_untuned_batched_gemm": "bf16-batched",
        "untuned_fmoe": "moe-2stage",
    }
    for name, op in wanted.items():
        for chosen in (None, "wmma"):
            assert {each.op for each in read_workload([tree.configs / f"{name}.csv"], chosen).entries} == {op}


def test_a_header_can_name_the_op_and_the_gpu():
    text = "Title\ncu_num;M;N;K;bias;dtype;outdtype;scaleAB\n304;1;2;8;True;torch.bfloat16;torch.bfloat16;False\n"
    workload = parse_workload(text)
    assert (listed(workload), workload.target) == ([("bf16", "1×2×8 bf16-bias", None)], MI300X)


@pytest.mark.parametrize(
    ("name", "text", "op", "wanted"),
    [
        ("a.csv", "M,N,K\n1,2,3\n", None, "op"),
        ("a.csv", "M,N,K,q_dtype_w\n1,2,3,fp8\n", None, "op"),
        ("a.txt", "1 2 3\n", None, "op"),
        ("a.csv", "B,M,N,K\n1,2,3,4\n", "a8w8", "op"),
        ("a8w8_untuned_gemm.csv", "M,N,K\n1,2,3\n", None, "dtype"),
    ],
)
def test_plain_shapes_are_never_guessed_at(name, text, op, wanted):
    with pytest.raises(MissingOption) as error:
        parse_workload(text, op, name=name)
    assert error.value.wanted == wanted and f"--{wanted}" in str(error.value)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("untuned_grouped_fmoe.csv", "token,model_dim,inter_dim,expert,topk\n1,64,64,8,2\n", "no op here tunes"),
        ("a.sh", "MIOpenDriver convfp16 -n 1 -c 8 -H 8 -W 8 -k 8 -y 1 -x 1 -F 4\n", "pass --dtype"),
        ("a.log", "INFO started\n", "the log has no"),
        ("a.csv", "", "holds no shapes"),
        ("a.yaml", "- { function: matmul, M: 128, N: 1", "line 1: hipBLASLt's line is cut short"),
    ],
)
def test_other_refusals(name, text, message):
    with pytest.raises(UserError, match=message):
        parse_workload(text, name=name)


def test_tunable_ops_sizes_are_column_major():
    workload = parse_workload(
        "Validator,PT_VERSION,2.9.0\n"
        "GemmTunableOp_BFloat16_TN,tn_6144_32_4096_ld_4096_4096_6144\n"
        "GemmAndBiasTunableOp_Half_TN,tn_640_8_2880,Gemm_Hipblaslt_1,0.01\n"
        "GemmStridedBatchedTunableOp_BFloat16_TN,tn_512_8_128_B_16_ld_128_128_512\n"
        "GemmTunableOp_BFloat16_TN,tn_64\n"
        "GemmTunableOp_BFloat16_NN,nn_64_8_128_ld_64_128_64\n"
        "ScaledGemmTunableOp_Float8_e4m3fnuz_Float8_e4m3fnuz_BFloat16_TN,tn_64_8_128_ld_128_128_64_rw_1_bias_None\n"
    )
    assert listed(workload) == [
        ("bf16", "32×6144×4096 bf16", None),
        ("bf16", "8×640×2880 f16-bias", None),
        ("bf16-batched", "16×8×512×128 bf16", None),
        ("GemmTunableOp", "8×64×128 bf16", None),
        ("ScaledGemmTunableOp", "8×64×128 fp8", None),
    ]
    assert [bool(each.unsupported) for each in workload.entries] == [False, False, False, True, True]
    assert "line 5 was left out" in workload.notices[-1]


def test_hipblaslts_two_forms_count_each_call_once():
    bench = "hipblaslt-bench --api_method c -m 6144 -n 32 -k 4096 --transA T --transB N --batch_count 1 {} --alpha 1\n"
    types = "--a_type bf16_r --b_type bf16_r --d_type bf16_r --bias_type f32_r"
    benched = bench.format(types) * 3 + bench.format(f"--bias_vector {types}")
    assert listed(parse_workload(benched)) == [("bf16", "32×6144×4096 bf16", 3), ("bf16", "32×6144×4096 bf16-bias", 1)]
    profiled = (
        "- { function: matmul, M: 6144, N: 32, K: 4096, transA: T, transB: N, batch_count: 1, bias_vector: false, "
        "a_type: bf16_r, d_type: f32_r, call_count: 3 }\n"
    )
    assert listed(parse_workload(profiled)) == [("bf16", "32×6144×4096 bf16-f32out", 3)]
    assert listed(parse_workload(bench.format(types) * 3 + profiled.replace("f32_r", "bf16_r")))[0][2] == 3


def test_a_mix_of_files_has_each_entry_once(tmp_path):
    sizes = {"hidden_size": 512, "intermediate_size": 1024, "num_attention_heads": 8, "num_hidden_layers": 4}
    config = {"model_type": "llama", "torch_dtype": "bfloat16", "vocab_size": 1000, **sizes}
    (tmp_path / "tiny.json").write_text(json.dumps(config))
    (tmp_path / "a.csv").write_text("M,N,K,calls\n16,768,512,100\n7,768,512,9\n7,8,8,\n")
    trace = Trace()
    trace.linear(16, 768, 512, 12)
    paths = [tmp_path / "tiny.json", tmp_path / "a.csv", trace.write(tmp_path / "t.json")]
    workload = read_workload(paths, "bf16", tp=2)
    entries = {each.problems[0].shape: (each.layer, each.calls, each.traced_us) for each in workload.entries}
    assert len(entries) == len(workload.entries) and workload.target == MI300X
    assert [entries[shape] for shape in ((16, 768, 512), (7, 768, 512), (32, 768, 512), (7, 8, 8))] == [
        *(("qkv_proj", 1, 12), ("qkv_proj", 9, None), ("qkv_proj", 4, None), ("", None, None))
    ]


def test_all_of_the_sample_log_has_an_op(samples):
    entries = read_workload([samples / "mixed.log"]).entries
    assert not any(each.unsupported for each in entries)
    assert Counter(each.op for each in entries) == {
        **{"a8w8-blockscale": 4, "a8w8-blockscale-bpreshuffle": 2, "a8w8-bpreshuffle": 2, "a8w8": 1},
        **{"bf16": 5, "bf16-batched": 1, "moe-2stage": 4},
    }


def test_a_file_with_no_shapes_is_left_out_if_another_has_some(tmp_path):
    texts = {"api.log": "INFO started\n", "idle.log": "", "worker.log": miss("a8w8_blockscale_tuned_gemm.csv")}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    paths = [tmp_path / name for name in texts]
    workload = read_workload(paths)
    assert (workload.name, len(workload.entries)) == ("worker.log", 1)
    assert workload.notices == tuple(f"{path}: holds no shapes, and was left out" for path in paths[:2])
    with pytest.raises(UserError, match="the log has no"):
        read_workload(paths[:2])


def test_a_containers_log_of_json_lines_is_no_model(tmp_path):
    lines = ("INFO started\n", miss("a8w8_blockscale_tuned_gemm.csv"))
    (tmp_path / "pod.json").write_text("".join(json.dumps({"log": line}) + "\n" for line in lines))
    assert listed(read_workload([tmp_path / "pod.json"])) == [("a8w8-blockscale", "16×1280×8192 fp8", None)]


def test_a_config_in_a_pipe_is_not_blamed_for_bad_json():
    out, into = os.pipe()
    with os.fdopen(out):
        with os.fdopen(into, "w") as pipe:
            json.dump(models.LLAMA, pipe)
        with pytest.raises(UserError, match="must be given as a file"):
            read_workload([Path(f"/dev/fd/{out}")])


def test_a_dtype_that_a_model_does_not_take_is_not_ignored_silently(tmp_path):
    config = models.save(tmp_path, models.LLAMA)
    (added,) = set(read_workload([config], dtype="fp8").notices) - set(read_workload([config]).notices)
    assert "its own ops and dtypes" in added
