"""Seeded random shapes and tables, with the kinds of row on which AITER's rules turn."""

from dataclasses import replace

from engine.core.model import Candidate, Problem, Result, Status, Target
from engine.ops.bf16 import hgemm
from engine.ops.moe_2stage.layer import TILE_DTYPE, LayerKind

MI300X, MI308X, MI355X = Target("gfx942", 304), Target("gfx942", 80), Target("gfx950", 256)
ROW_MS = (1, 2, 8, 16, 24, 32, 48, 64, 96, 128, 256, 288, 512, 1024, 1088, 4096, 8192, 8320, 16384, 20480, 32768)
TOKENS = (1, 2, 4, 16, 32, 64, 256, 1024, 2048, 16384, 32768, 131072)
_NS = (32, 256, 1024, 1280, 1536, 1600, 2048, 4096, 7168)
_KS = (128, 192, 256, 512, 1024, 1536, 1664, 2048, 7168)
_KINDS = (
    *("fp8", "fp8-block", "int8", "bf16", "fp4", "fp8-tensor", "fp8-gelu", "fp8-block-gelu", "int8-gelu", "f16"),
    *("fp8-weight1", "fp8-block-weight1", "fp4-weight1", "int8-tensor", "fp8-f16out", TILE_DTYPE),
)
_FLYDSL = tuple(f"flydsl_bpreshuflle_16x64x512_F8_F8_B16_{each}_default" for each in ("1x1x3x2", "2x1x1x3x0"))


def is_moe(op):
    return op.table.axis == "token"


def dtypes(op, target, most=None):
    return [each for each in (_KINDS[:most] if is_moe(op) else op.dtypes) if not op.dtype_error(each, target)]


def layer(chance, op, target, kinds=None):
    """A problem whose M, or token count, is yet to be chosen."""
    dtype = chance.choice(kinds or dtypes(op, target))
    if is_moe(op):
        experts, topk = chance.choice(((8, 2), (32, 4), (256, 8)))
        sizes = chance.choice((2048, 3072, 7168, 1280)), chance.choice((128, 192, 256, 384, 512, 1536)), experts, topk
        return Problem(tuple(zip(op.sizes, (1, *sizes, 1), strict=True)), dtype)
    batch = {"B": chance.choice((2, 16))} if "B" in op.sizes else {}
    return Problem.of(dtype, **batch, M=1, N=chance.choice(_NS), K=chance.choice(_KS))


def around(chance, op, problems, count):
    """At, beside and between the sizes of these problems."""
    found, axis = [], op.table.axis
    for problem in chance.choices(problems, k=count):
        own = dict(problem.sizes)[axis]
        size = chance.choice((own, own, own - 1, own + 1, own // 2 + 1, 3 * own, int(2 ** chance.uniform(0, 18))))
        found += op.table.parts(problem.resized(**{axis: max(1, size)}))
    return found


def table_rows(chance, op, reader, layers, per_layer):
    """The cells of rows with different keys, and their problems. Times differ, as a merge breaks ties at random."""
    target, rows = reader.target, {}
    for base in layers:
        for size in chance.sample(TOKENS if is_moe(op) else ROW_MS, per_layer):
            problem = base.resized(**{op.table.axis: size})
            if not is_moe(op):
                problem = replace(problem, dtype=chance.choice(op.dtypes))
            cells = (_moe_row if is_moe(op) else _gemm_row)(chance, op, reader, problem)
            if chance.random() < 0.05 and "q_dtype_w" in cells:
                cells["q_dtype_w"] = cells["q_dtype_w"].replace("fnuz", "FN").replace("fn", "fnuz").replace("FN", "fn")
            rows[op.table.row_key(problem, reader.dialect)] = cells | {"us": f"{chance.uniform(5, 900):.4f}"}, problem
    assert all(cells["gfx"] == target.gfx for cells, _ in rows.values())
    return list(rows.values())


def write(path, header, rows):
    lines = [",".join(header), *(",".join(cells.get(name, "") for name in header) for cells in rows)]
    path.write_text("\n".join(lines) + "\n")
    return path


def cells_of(op, reader, candidates):
    """`candidates` maps the problems of one row to their kernels."""
    results = [Result(*pair, Status.OK, "measured", 10.0, err_ratio=0.0) for pair in candidates.items()]
    return op.table.row(op, reader.target, results, reader.dialect, True)


def _bf16_row(chance, op, reader, problem):
    backend = chance.choice((*reader.dialect.routes, "asm", "triton", "unheard-of"))
    kernel = {"libtype": backend, "solidx": "2", "splitK": "0", "kernelName": f"_ZN5aiter{chance.randrange(99)}E"}
    plain = hgemm.plainest(reader.target.gfx).name.replace("n_warp1", "n_warp2")
    if backend == "flydsl" and not hgemm.refusal(hgemm.named(plain, "").params, problem, reader.target):
        kernel["kernelName"] = plain  # any other name is passed over
    cells = op.schema.cells(problem, reader.target) | {"gfx": reader.target.gfx, "cu_num": str(reader.target.cu_num)}
    return cells | kernel | ({"dtype": "bfloat16"} if chance.random() < 0.05 else {})


def _gemm_row(chance, op, reader, problem):
    if op.name == "bf16":
        return _bf16_row(chance, op, reader, problem)
    instance = chance.choice(
        [each for each in reader.instances if each.kernel_id is not None and each.backend in reader.dialect.backends]
    )
    cells = cells_of(op, reader, {problem: Candidate(instance, chance.choice((0, 0, 0, 1, 2)))})
    if chance.random() < 0.25:
        if "libtype" in op.table.header:
            backend = chance.choice(("asm", "flydsl", "flydsl", "triton", "opus"))
            name = chance.choice(_FLYDSL) if backend == "flydsl" else f"_ZN5aiter{chance.randrange(99)}E"
            return cells | {"libtype": backend, "kernelName": name, "kernelId": str(chance.randrange(12))}
        if op.name == "a4w4-blockscale":
            return cells | {"kernelName": f"_ZN5aiter{chance.randrange(99)}E", "kernelId": str(chance.choice((3, 45)))}
    return cells


def _moe_row(chance, op, reader, problem):
    parts = op.table.parts(problem)
    if LayerKind.of(problem.dtype).uses_ck_tile:
        cells = op.schema.cells(problem, reader.target) | {
            "gfx": reader.target.gfx,
            "cu_num": str(reader.target.cu_num),
        }
        names = {"kernelName1": "flydsl_moe1_abf16", "kernelName2": "flydsl_moe2_abf16"}
        return cells | names | {"block_m": "32", "ksplit": "0", "run_1stage": "0", "xbf16": "0", "flat": "0"}
    kernels = {part: Candidate(chance.choice([e for e in reader.instances if op.serves(part, e)])) for part in parts}
    cells = cells_of(op, reader, kernels)
    split = {"ksplit": "2", "kernelName1": cells["kernelName1"].replace("blkscale", "blkscaleSplitk")}
    changes = (
        {"run_1stage": "1", "kernelName1": "_ZN5aiter9wholeE", "kernelName2": "Null"},
        {"kernelName1": "_ZN5aiter9firstE"},
        {"kernelName1": "_ZN5aiter9firstE", "kernelName2": "Null", "block_m": chance.choice(("16", "48", "160"))},
        {"kernelName1": "flydsl_moe1_afp8"},
        {"kernelName2": "flydsl_moe2_afp8"},
        {"kernelName1": cells["kernelName1"].replace("_v", "_v9"), "block_m": chance.choice(("16", "32", "256"))},
        {"kernelName2": cells["kernelName2"].replace("x64x", "x48x"), "block_m": chance.choice(("64", "128"))},
        {"ksplit": "2"},
        split,
        split | {"ksplit": "0"},
        {"_tag": chance.choice(("flydsl_fallback", "other"))},
    )
    return cells | (chance.choice(changes) if chance.random() < 0.6 else {})
