import io
from dataclasses import replace

from engine.core.events import Recorded
from engine.core.model import Candidate, Case, Check, Estimate, Instance, Status
from engine.export.listings import write_all_results, write_ranking
from engine.ops import load_op
from engine.tables.tuned_csv import HEADER
from tests.support.table_boards import MI300X, board_of, gemm, rows_of

INSTANCES = [Instance({"tile": index}, index, f"kernel{index}") for index in range(4)]


def test_every_result_is_listed(tmp_path):
    problem, path = gemm(16), tmp_path / "all.csv"
    board = board_of({problem: {0: Status.TIMEOUT, 1: Status.WRONG, 2: 20.0, 3: 10.0}}, INSTANCES, device="emulator")
    _, wrong, slow, _ = board.results(problem).values()
    failed_check = Check(Case(gemm(15)), Status.WRONG, "differs")
    board.apply(Recorded((replace(wrong, reason="\t=1+1\nmore"), replace(slow, checks=(failed_check,)))))
    write_all_results(board, [problem], path)
    assert path.read_text().startswith(f"{HEADER},status,source,spread_us,reason,verified\n")
    columns = ("kernelId", "us", "tflops", "errRatio", "status", "source", "reason")
    assert [",".join(row[column] for column in columns) for row in rows_of(path)] == [
        "3,10.0,33.55,0.0,ok,estimated,",
        "2,20.0,16.78,0.0,ok,estimated,wrong at 15×1280×8192 int8, which this row would serve too: differs",
        "0,inf,0,1.0,timeout,estimated,it failed",
        "1,-1,0,1.0,wrong,estimated,'=1+1 more",
    ]


def test_ranking():
    stream = io.StringIO()
    twin, vendor = Instance({"tile": 1}, 9, "kernel1"), Instance({"vendor": "blas"}, None, "blas, scaled")
    estimates = [
        Estimate(Candidate(INSTANCES[1], 2), 1.5),
        Estimate(Candidate(twin), 2),
        Estimate(Candidate(vendor), 3),
    ]
    write_ranking(stream, load_op("a8w8"), MI300X, [(gemm(1), estimates)])
    assert stream.getvalue().splitlines() == [
        "M,N,K,q_dtype_w,kernelId,splitK,kernelName,estimated_us",
        "1,1280,8192,torch.int8,1,2,kernel1,1.5000",
        "1,1280,8192,torch.int8,9,0,kernel1,2.0000",
        '1,1280,8192,torch.int8,,0,"blas, scaled",3.0000',
    ]
