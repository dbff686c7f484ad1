"""Convolutions as users bring them, and as they are exported."""

import pytest

from engine.core.errors import UserError
from engine.core.model import Candidate
from engine.ops import load_op
from engine.ops.conv_bwd_weight.geometry import Axis, Convolution
from engine.shapes.read import format_shapes, parse_shapes, read_shapes
from tests.support.kernels import MI300X
from tests.support.op_boards import exported_rows

OP = load_op("conv-bwd-weight")
LAYER = Convolution(1, 128, 256, 64, [Axis(3, 56, 2, 1, 1, 1), Axis(3, 48, 2, 1, 1, 1)])
PLAIN = LAYER._replace(axes=[Axis(3, 56), Axis(3, 48)])
GROUPED = LAYER._replace(g=8, k=32, c=8)
VOLUME = Convolution(2, 4, 16, 8, [Axis(2, 15, 1, 3, 0, 0), Axis(3, 16, 2, 1, 4, 4), Axis(5, 17, 3, 2, 6, 6)])
DRIVER = "MIOpenDriver convfp16 -n 128 -c 64 -H 56 -W 48 -k 256 -y 3 -x 3 -p 1 -q 1 -u 2 -v 2 -l 1 -j 1 -m conv -g 1"
PROFILER = "ckProfiler grouped_conv_bwd_weight 3 2 1 2 0 1 2 1 128 256 64 3 3 56 48 2 2 1 1 1 1 1 1"


def read(text, dtype=None):
    return parse_shapes(text, OP, dtype, MI300X).problems


@pytest.mark.parametrize(
    ("text", "conv"),
    [
        ("128 64 256 56 48 3 3", PLAIN),
        ("N,C,K,H,W,Y,X,stride,pad\n128,64,256,56,48,3,3,,", PLAIN),
        ("N,C,K,H,W,Y,X,stride,pad\n128,64,256,56,48,3,3,2,1", LAYER),
        ("x;y;w;h;k;c;n;Padding;stride_h;stride_w\n3;3;48;56;256;64;128;1;2;2", LAYER),
        ("N,C,K,H,W,Y,X,stride,pad,G\n128,8,32,56,48,3,3,2,1,8", GROUPED),
        ("N,C,K,H,W,Y,X,stride,pad,groups\n128,64,256,56,48,3,3,2,1,8", GROUPED),
        (
            "N,C,K,H,W,Y,X,D,Z,pad,pad_end_w,dilation\n1,2,4,8,8,3,3,9,3,1,0,2",
            Convolution(1, 1, 4, 2, [Axis(3, 9, 1, 2, 1, 1), Axis(3, 8, 1, 2, 1, 1), Axis(3, 8, 1, 2, 1, 0)]),
        ),
        (f"{PROFILER} all", LAYER),
        (f"$ ./bin/{PROFILER} -1 2>&1 | tee out.txt", LAYER),
        (f"{PROFILER} 4 > out.txt  # the second stage", LAYER),
        (
            "$PROFILER grouped_conv_bwd_weight 3 1 1 2 0 1 1 2 4 16 8 3 99 2 1 0 1 1",
            Convolution(2, 4, 16, 8, [Axis(3, 99, 2, 1, 0, 1)]),
        ),
        (DRIVER, LAYER),
        (DRIVER.replace(" -p", " \\\n  -p"), LAYER),
        (f"{DRIVER}\nstats: name, n, c, ho, wo, x, y, k, flopCnt\nstats: wrw, 128, 64, 28, 24, 3, 3, 256, 1", LAYER),
        (f'"./bin/{DRIVER} -F 6 -t 1",', LAYER),
        (DRIVER.replace("-g 1", "--group_count 8 --in_d 0 --conv_stride_d 0 --in_layout NHWC"), GROUPED),
        (
            "MIOpenDriver conv -n 4 -c 16 --in_d 15 -H 16 -W 17 -k 32 -@ 2 -y 3 -x 5 '-$' 0 -p 4 -q 6 -\\# 1 -u 2 -v 3 "
            "-^ 3 -l 1 -j 2 --spatial_dim 3 -g 2 -F 4",
            VOLUME,
        ),
        ("MIOpenDriver conv -n 128 -c 256 -H 28 -W 24 -k 64 -y 3 -x 3 -p 1 -q 1 -u 2 -v 2 -m trans -Y 1 -X 1", LAYER),
    ],
)
def test_a_problem_in_each_of_its_forms(text, conv):
    assert read(text) == (conv.problem("bf8-fp8"),)


def test_ckprofiler_names_the_dtype_and_miopendriver_does_not():
    text = f"{PROFILER} 1\n{PROFILER.replace('weight 3', 'weight 1')} 1"
    assert [problem.dtype for problem in read(text, "f16")] == ["bf8-fp8", "f16"]
    assert read(DRIVER, "fp16") == (LAYER.problem("f16"),)


def test_an_odd_command_is_named_and_the_rest_are_read():
    bf16 = PROFILER.replace("weight 3", "weight 5").replace(" 128 ", " 7 ")
    shapes = parse_shapes(f"{DRIVER} -z same\n{bf16} 1\n{PROFILER}\n{PROFILER} 1\n{bf16} 2", OP, "f16", MI300X, "list")
    assert shapes.problems == (LAYER._replace(n=7).problem("f16"), LAYER.problem("bf8-fp8"))
    assert [notice[:56] for notice in shapes.notices] == [
        "list: line 1 was left out: --pad_mode is 'same', and onl",
        "list: line 3 was left out: ckProfiler takes 16 sizes and",
        "list: line 2 and 1 more: ckProfiler's data type 5 is not",
    ]


def test_a_log_gives_its_backward_weight_calls_once_each():
    prefix = "MIOpen(HIP): Command [LogCmdConvolution] ./bin/"
    lines = [
        "Epoch 1, 12:00:01",
        f"{prefix}{DRIVER.replace('-n 128', '-n 7')} -F 1 -t 1",
        "MIOpen(HIP): Command [LogCmdBNorm] ./bin/MIOpenDriver bnormfp16 -n 128 -c 64 -H 56 -W 56 -m 1 --forw 0 -b 1",
        *[f"{prefix}{DRIVER} -F 4 -t 1"] * 2,
    ]
    shapes = parse_shapes("\r\n".join(lines), OP, None, MI300X)
    assert shapes.problems == (LAYER.problem("bf8-fp8"),) and shapes.notices[0].endswith("left out: 2")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("128 64 256 2 48 3 3", "the filter spans 3, which is more than H with its padding"),
        ("N,C,K,H,W,Y,X,stride\n1,8,8,8,8,3,3,0", "stride is 0"),
        ("N,C,K,H,W,Y,X,groups\n1,8,9,8,8,3,3,2", "K is 9, which 2 groups cannot share"),
        ("N,C,K,H,W,Y,X,G,groups\n1,8,8,8,8,3,3,2,2", "not both"),
        (PROFILER, "takes 16 sizes and a split-K for 2-D, not 16 values"),
        ("ckProfiler grouped_conv_bwd_weight 3 2", "number of spatial dimensions"),
        (PROFILER.replace("weight 3", "weight 5x") + " 1", "data type is '5x'"),
        (DRIVER.partition(" -y")[0], r"has no -y \(--fil_h\)"),
        (f"{DRIVER} -u", "--conv_stride_h is empty"),
        (f"{DRIVER} -z same", "--pad_mode is 'same'"),
        (f"{DRIVER} -F 2", "none of its command lines is for conv-bwd-weight"),
    ],
)
def test_what_cannot_be_read_is_explained(text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_an_export_and_its_commands_read_back(tree, tmp_path):
    candidate, path = Candidate(OP.instances(tree, MI300X)[6], 4), tmp_path / "out.csv"
    problems = (LAYER.problem("bf8-fp8"), LAYER.problem("f16"), VOLUME.problem("f16"))
    rows = exported_rows(OP, tree, MI300X, dict.fromkeys(problems, candidate), path, us=100.0)
    assert [rows[0][name] for name in ("dtype", "splitK", "tflops", "bw", "kernelName", "ckProfiler")] == [
        *("bf8-fp8", "4", "253.67", "883.75"),
        "DeviceGroupedConvBwdWeight_Xdl_CShuffle<256, 128, 128, 4, Default, 8, 2, 2, 8, 2, 8, 2, 1, 1, 8>",
        "ckProfiler grouped_conv_bwd_weight 3 2 1 2 0 1 3 1 128 256 64 1 3 3 1 56 48 1 2 2 1 1 1 0 1 1 0 1 1 16",
    ]
    assert read_shapes([path], OP, None, MI300X).problems == problems
    assert read("\n".join(row["ckProfiler"] for row in rows)) == problems
    assert read(format_shapes(problems, OP, MI300X)) == problems
    assert exported_rows(OP, tree, MI300X, dict.fromkeys(problems, candidate), path, us=100.0) == rows
