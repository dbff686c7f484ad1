import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.core.errors import UserError
from engine.core.model import Target
from engine.ops import load_op
from engine.shapes import read as shapes
from engine.shapes import server_log
from engine.shapes.read import format_shapes, parse_shapes, read_shapes
from tests.support.table_boards import MI300X, gemm

OP = load_op("a8w8")
TWO = (gemm(1), gemm(32, "fp8", 8192, 1024))


def parse(text, dtype=None):
    return parse_shapes(text, OP, dtype, MI300X)


def miss(m, table="a8w8_tuned_gemm.csv", dtype=", q_dtype_w:torch.int8"):
    call = f"M:{m}, N:1280, K:8192{dtype}"
    return f"[aiter] shape is {call}, not found tuned config in /opt/{table}, will use default config!\n"


@pytest.mark.parametrize(
    "text",
    [
        "M,N,K,q_dtype_w\n1, 1280, 8192,torch.int8\n32, 8192, 1024,torch.float8_e4m3fnuz\n1,1280,8192,i8",
        "\ufeffShapes for M, N, K;;\r\n;;\r\nk;m;n;DType\r\n8192;1;1280;I8\r\n;;;\r\n1024;32,0;8192;FP8\r\n",
        'note\tM\tN\tK\tq_dtype_w\n"two\nlines"\t1.0\t1280\t8192\t\nx\t32\t8192\t1024\tfp8\nTotal\t33\t9472\t9216\n',
        "```\n| M | N | K | dtype |\n|---|--:|---|---|\n| 1 | 1280 | 8192 | int8 |\n| 32 | 8192 | 1024 | fp8 |\n```",
        'M,N,K,dtype\r1,1280,8192,int8\r#64,1,1\rM,N,K,dtype\r3.2e1,8\'192,"1,024.00",fp8\r',
        "  M     N     K  dtype\n  1  1280  8192   int8\n 32  8192  1024    fp8\n",
        "# K,N,M,dtype\n8192,1280,1,int8\n1024,8192,32,fp8\n",
        "# M, N, K\n1 1280 8192  # from 10:30\n\n32x8192x1024 fp8\n",
        "1,1280,8192,int8\n32 × 8192 × 1024, torch.float8_e4m3fn",
        "(1, 1280, 8192),\nK=1024 N=8192 M=32 fp8",
        "1\t1280\t8192\t\n32\t8192\t1024\tfp8\n",
    ],
)
def test_spellings_of_the_same_shapes(text):
    assert parse(text).problems == TWO


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("M,N\n1,2", "line 1: the header has no column K"),
        ("M,N,K,m\n1,2,3,4", "line 1: the header has 2 columns M"),
        ("M,N,K\n1,2,3\n\n0,2,3", "line 4: M is 0, but a size must be at least 1"),
        ('M,N,K,note\n1,2,3,"a\nb"\n1,-2,3', "line 4: N is -2"),
        ("M,N,K\n1,2,4294967296", "line 2: K is 4294967296, but a size must be at most"),
        ("M,N,K\n1,2", "line 2: K is empty"),
        ("M,N,K\n1,1,280,8192", "line 2: 4 cells, but the header has 3"),
        ('M,N,K\n1,"1,280",16', "line 2: N is '1,280', which may be 1280 or a decimal"),
        ("M;N;K\n1;8.000;16", "line 2: N is '8.000', which may be 8000 or a decimal"),
        ("M,N,K\n1,8.19E+03,16", "line 2: N is '8.19E+03', which may have been rounded"),
        ("M,N,K\n1.5,2,3", "line 2: M is '1.5', which is not a whole number"),
        ("M,N,K\n1,2,3\n#REF!,2,3", "line 3: M is '#REF!'"),
        ("M,N,K\n=2*64,2,3", "line 2: M is '=2*64'"),
        ('M,N,K,note\n1,2,3,"open\n4,5,6,x\n', "line 2: unexpected end of data"),
        ("M,N,K,q_dtype_w\n1,2,3,torch.float8_e5m2", "line 2: unknown dtype 'torch.float8_e5m2': choose from int8"),
        ("1,2,3\nM,N,K\n4,5,6", "line 1: a shape above the header"),
        ("1 2 3\n1,280 8192", "line 2: expected M, N and K"),
        ("1 2 3 4", "line 1: expected M, N and K"),
        ("1 2 3 bf16", "line 1: unknown dtype 'bf16'"),
        ("depth,rows,cols\n1,2,3", "line 1: expected a header that names M, N and K"),
        ("M,N,K\n", "holds no shapes"),
        ("", "holds no shapes"),
        ("INFO 01-02 09:14:03 started\n", "config.json"),
        (miss(1, "a8w8_blockscale_tuned_gemm.csv"), "holds no misses of a8w8, only of a8w8-blockscale (1)"),
        ("started\n\n" + miss(2, dtype=", q_dtype_w:torch.uint8"), "line 3: unknown dtype 'torch.uint8'"),
    ],
)
def test_bad_input_is_told_in_one_line(text, message):
    with pytest.raises(UserError) as error:
        parse(text)
    assert message in str(error.value)
    assert str(error.value).startswith("pasted text")
    assert "\n" not in str(error.value)


def test_the_dtype_option_is_only_for_rows_that_name_none():
    assert parse("1 1280 8192\n2 1280 8192 int8", "FP8").problems == (gemm(1, "fp8"), gemm(2))
    with pytest.raises(UserError, match="unknown dtype 'fp4'"):
        parse("1 2 3", "fp4")


def test_what_was_assumed_is_told():
    assert parse("1 2 3 torch.float8_e4m3fnuz\n1 2 3 fp8").notices == ()
    (notice,) = parse("1 2 3 torch.float8_e4m3fn\n4 5 6 torch.float8_e4m3fn").notices
    assert "is read as torch.float8_e4m3fnuz" in notice
    assert "not read: 'format'" in parse("M,N,K,format\n1,2,3,fp8").notices[0]
    assert "empty were taken as int8" in parse("M,N,K,dtype\n1,2,3,fp8\n4,5,6,").notices[0]


def test_a_log_is_sorted_to_its_ops():
    found = parse(
        "2027-01-02 09:14:03 starting\n"
        + miss(1) * 2
        + miss(0)
        + miss(2, "mine.csv")
        + miss(3, dtype="")
        + miss(4, "a8w8_blockscale_bpreshuffle_tuned_gemm.csv", "")
        + miss(5, "tuned_gemm.csv", "")
        + miss(6, "mine.csv", " dtype='torch.bfloat16' otype='torch.bfloat16' bias=False, scaleAB=False")
        + miss(7, "CKGEMM", "").replace("M:7", "B:16, M:7")
        + "[aiter] [fused_moe] using 2stage default for (304, 16, 4096) \n"
    )
    assert found.problems == (gemm(1), gemm(2), gemm(3))
    notices = "\n".join(found.notices)
    assert "a8w8-blockscale-bpreshuffle (1), bf16 (2), a8w8-batched (1), moe-2stage (1)" in notices
    assert all(words in notices for words in ("'mine.csv' were taken as a8w8's", "size of 0", "name no dtype"))


def test_odd_misses_are_named_and_the_rest_are_read():
    odd = [miss(m, dtype=" q_dtype_w:torch.int3") for m in range(2, 14)]
    found = parse(miss(1) + "".join(odd) + miss(99))
    assert found.problems == (gemm(1), gemm(99))
    assert [notice.split(": ")[1] for notice in found.notices[:-1]] == [f"line {n} was left out" for n in range(2, 12)]
    assert "int3" in found.notices[0] and found.notices[-1].endswith("left out: 2")
    with pytest.raises(UserError, match=r"line 1: .*int3"):
        parse("".join(odd))


def test_every_form_of_a_mixture_of_experts_key():
    rest = "1024, 512, 8, 2, 'ActivationType.Silu', " + "'torch.bfloat16', " * 3 + "'QuantType.No', True, False"
    lines = [
        f"using 2stage default for (1, {rest}) ",
        f"using 2stage default for (304, 2, {rest}) ",
        f"using 2stage default for (304, 3, {rest[:30]}",
        "using 2stage default for (304, 4, 1024) ",
        f"no tuned FlyDSL config for ('gfx950', 256, 5, {rest}), using heuristic FlyDSL fallback (kn1='a', kn2='b')",
    ]
    log = "".join(f"[aiter] [fused_moe] {line}\n" for line in lines)
    found = parse_shapes(log, load_op("moe-2stage"), None, MI300X, "log")
    sizes = [(token, 1024, 512, 8, 2, stage) for token in (1, 2, 5) for stage in (1, 2)]
    assert [(each.shape, each.dtype) for each in found.problems] == [(shape, "bf16") for shape in sizes]
    assert found.notices == (
        "log: line 3 was left out: its key is cut short",
        "log: line 4 was left out: its key has 3 values, and a layer needs 12",
    )


@pytest.mark.parametrize(
    ("batch", "table", "op"),
    [
        ("", "a8w8_tuned_gemm.csv", "a8w8"),
        ("", "a8w8_blockscale_tuned_gemm.csv", "a8w8-blockscale"),
        ("", "a8w8_blockscale_bpreshuffle_tuned_gemm.csv", "a8w8-blockscale-bpreshuffle"),
        ("", "a8w8_bpreshuffle_tuned_gemm.csv", "a8w8-bpreshuffle"),
        ("", "blockscale_a4w4.csv", "a4w4-blockscale"),
        ("", "bf16_tuned_gemm.csv", "bf16"),
        ("", "mine.csv", None),
        ("B:2, ", "mine.csv", "a8w8-batched"),
    ],
)
def test_a_miss_goes_to_the_op_that_declares_its_table(batch, table, op):
    (found,) = server_log.misses([f"shape is {batch}M:1, N:64, K:128, not found tuned config in /x/{table}, and so"])
    assert (found.op, found.table) == (op, table)


@pytest.mark.parametrize("size", [7, 1000, 3001])
def test_no_miss_is_lost_between_chunks(size):
    log = "".join("noise\n" * 100 + miss(m) for m in range(1, 21))
    found = server_log.misses(log[start : start + size] for start in range(0, len(log), size))
    assert [(each.line, each.fields["M"]) for each in found] == [(101 * m, str(m)) for m in range(1, 21)]


def test_a_miss_late_in_a_log_with_stray_bytes(tmp_path):
    path = tmp_path / "out.txt"
    path.write_bytes(b"loading \xff\x00\n" * 300_000 + miss(9).encode())
    assert read_shapes([path], OP, None, None).problems == (gemm(9),)


def test_files_that_cannot_be_read(tmp_path):
    (tmp_path / "wide.csv").write_text("M,N,K\n1,2,3\n", encoding="utf-16")
    with (tmp_path / "huge.log").open("wb") as sparse:
        sparse.truncate(shapes.MOST_LOG_BYTES + 1)
    causes = {"absent.csv": "cannot be read", "": "cannot be read", "wide.csv": "not UTF-8", "huge.log": "2 GiB"}
    for name, cause in causes.items():
        with pytest.raises(UserError, match=cause):
            read_shapes([tmp_path / name], OP, None, None)


def test_limits(monkeypatch):
    with pytest.raises(UserError, match="at most 500,000 rows"):
        parse("M,N,K\n" + "1,2,3\n" * 600_000)
    monkeypatch.setattr(shapes, "MOST_SHAPES", 2)
    assert len(parse("1 1 1\n2 2 2\n1 1 1").problems) == 2
    with pytest.raises(UserError, match="line 3: more than 2 distinct shapes"):
        parse("1 1 1\n2 2 2\n3 3 3")


def test_samples(samples):
    for path in (samples / "messy").iterdir():
        assert read_shapes([path], OP, None, MI300X).problems == TWO
    for path in (samples / "headers").iterdir():
        assert len(read_shapes([path, path], OP, None, MI300X).problems) == 6
    assert read_shapes([samples / "server.log"], OP, None, MI300X).problems == (
        gemm(48, "int8", 6144, 4096),
        gemm(24, "fp8", 4096, 14336),
        gemm(1, "int8", 4096, 4096),
    )


def test_fp8_is_written_as_the_target_spells_it():
    assert format_shapes(TWO, OP, Target("gfx950", 256)) == (
        "M,N,K,q_dtype_w\n1,1280,8192,torch.int8\n32,8192,1024,torch.float8_e4m3fn\n"
    )


sizes = st.integers(1, 2**31 - 1)


@settings(max_examples=30)
@given(st.lists(st.builds(gemm, sizes, st.sampled_from(OP.dtypes), sizes, sizes), min_size=1, unique=True))
def test_what_is_written_reads_back(problems):
    assert parse(format_shapes(problems, OP, None)).problems == tuple(problems)
    assert parse("\n".join(map(str, problems))).problems == tuple(problems)


@given(st.text('MNK,;\t"#x=1280.- \r\n\0fp', max_size=40))
def test_any_text_gives_shapes_or_one_line(text):
    try:
        assert all(min(problem.shape) >= 1 for problem in parse(text).problems)
    except UserError as error:
        assert len(str(error).splitlines()) == 1
