"""AITER's `deepgemm`: Y[g] = X[g] · W[g]ᵀ for each of G groups, on only the live rows of each X[g].

A group has room for maxM rows, and M of them are live on average.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.tiling import GemmShape, Tile
from engine.ops.base import Environment
from engine.ops.ck.instance_table import listed_instances, run_table
from engine.ops.ck.op import Call, CkOp, beyond_2_gib, cpp, flatmm_call
from engine.ops.shrinking import LEAST_TILES, shrunk, shrunk_k, shrunk_n
from engine.tables.cells import BadValue
from engine.tables.format import TableFormat
from engine.tables.schema import ShapeSchema

_HEADER = "gfx,cu_num,G,maxM,M,N,K,dtype,kernelId,splitK,us,kernelName,tflops,bw,errRatio"
_TABLE = "ck_deepgemm/deepgemm_common.py"
_TILE = ("MPerBLOCK", "NPerBLOCK", "KPerBLOCK")  # K is in bytes
_XDL_K = 64  # bytes. AITER's build ignores its table's WAVE_TILE_K, so ids that differ only in that are one kernel.
# None has 16 rows: CK puts no barrier between a workgroup's tiles, and with so few rows that race shows in emulation.
_OWN_TILES = {101: (32, 128, 256), 102: (64, 64, 256), 103: (64, 128, 128)}
_SPREAD = 0.3  # of the live counts about their mean, as in AITER's test


@lru_cache(maxsize=256)
def live_rows(problem: Problem) -> tuple[int, ...]:
    """Each group's count of live rows. They come in pairs, as far above M as below it, and the first is the fullest."""
    groups, most, m, _, _ = problem.shape
    pairs, reach = groups // 2, min(max(1, round(m * _SPREAD)), most - m)
    distances = (round(reach * (pairs - pair) / pairs) for pair in range(pairs))
    return (*(m + sign * distance for distance in distances for sign in (1, -1)), *[m] * (groups % 2))


def _bytes(problem: Problem) -> int:
    return 1 if problem.dtype == "fp8" else 2


class _Schema(ShapeSchema):
    def problems(self, cells: Mapping[str, str], dtype: str) -> Sequence[Problem]:
        (problem,) = super().problems(cells, dtype)
        groups, most, m, _, _ = problem.shape
        if m > most:
            raise BadValue(f"M is {m}, but a group has room for only maxM = {most} rows")
        if groups > 2**16:
            raise BadValue(f"G is {groups}, but there may be at most {2**16} groups")
        return (problem,)


class _Deepgemm(CkOp):
    name = "deepgemm"
    title = "CK Tile grouped GEMM with masked rows"
    sizes = ("G", "maxM", "M", "N", "K")
    dtypes = ("fp8", "bf16", "f16")
    dynamic_axis = None  # M only counts the live rows within maxM, and AITER looks nothing up by it
    aiter_modules = (("flatmm", "module_deepgemm"),)
    table = TableFormat("deepgemm_tuned", _HEADER, _Schema(sizes, dtypes, "dtype"))

    def instances(self, tree: AiterTree, target: Target) -> Sequence[Instance]:
        table = run_table(tree.csrc / _TABLE, target)
        own = {key: table["kernelInstance"](256, *tile, 16, 16, _XDL_K, 1, 4) for key, tile in _OWN_TILES.items()}
        return [
            Instance({**each.params, "WAVE_TILE_K": _XDL_K}, each.kernel_id, each.name)
            for each in listed_instances({**own, **table["kernels_list"]})
        ]

    def call(self, case: Case, candidate: Candidate, environment: Environment) -> Call:
        (groups, most, _, n, k), params, size = case.problem.shape, candidate.instance.params, _bytes(case.problem)
        arguments = cpp(
            case.problem.dtype.capitalize(),
            (params["MPerBLOCK"], params["NPerBLOCK"], params["KPerBLOCK"] // size),
            (params["WAVE_MAP_M"], params["WAVE_MAP_N"], 1),
            (params["WAVE_TILE_M"], params["WAVE_TILE_N"], _XDL_K // size),
        )
        return flatmm_call("Masked", arguments, (most, n, k, groups), environment)

    def ck_rejects(self, problem: Problem, candidate: Candidate) -> str:
        (*_, n, k), tile = problem.shape, self.tile(candidate.instance)
        if n % tile.n:
            return f"N is not a multiple of {tile.n}"
        step = tile.k // _bytes(problem)
        return f"K is not a multiple of {step}" if k % step else ""

    def we_reject(self, problem: Problem, candidate: Candidate) -> str:
        (groups, most, _, n, k), size = problem.shape, _bytes(problem)
        if candidate.split_k:
            return "the grouped kernel does not split K"
        if (groups - 1) * max(most * k, n * k, most * n) >= 2**31:
            return "the last group begins 2³¹ elements or more into its tensor, which overflows CK's offsets"
        return beyond_2_gib(X=most * k * size, W=n * k * size, Y=2 * most * n)

    def default_id(self, problem: Problem) -> int | None:
        # AITER means to go by the number of rows, but takes it from X's first axis, which counts the groups.
        return 3 if problem.shape[0] < 128 else 1

    def gemm_shape(self, problem: Problem) -> GemmShape:
        groups, _, m, n, k = problem.shape
        return GemmShape(m, n, k, groups, _bytes(problem))

    def work(self, problem: Problem) -> tuple[int, int]:
        operations, traffic = super().work(problem)
        *_, n, k = problem.shape
        return operations, traffic - live_rows(problem).count(0) * n * k * _bytes(problem)

    def tile(self, instance: Instance) -> Tile:
        m, n, k = (instance.params[name] for name in _TILE)
        return Tile(m, n, k, instance.params["BLOCK_SIZE"])

    def summary(self, instance: Instance) -> str:
        return "{}×{}, {} bytes of K".format(*self.tile(instance))

    def small_problem(self, problem: Problem, candidate: Candidate) -> Problem:
        """Both the live rows and the room for them keep their remainders."""
        (groups, most, m, n, k), tile = problem.shape, self.tile(candidate.instance)
        live, n, k = shrunk(m, 2 * tile.m, tile.m), shrunk_n(n, tile.n), shrunk_k(k, tile.k // _bytes(problem))
        room = live + shrunk(most - m, tile.m, tile.m)
        return problem.resized(G=min(groups, LEAST_TILES), maxM=room, M=live, N=n, K=k)

    def production_cases(self, problem: Problem, candidate: Candidate, bias: bool) -> tuple[Case, ...]:
        """The counts change from call to call: at M = 1 some groups are empty, and at maxM all are full."""
        _, most, m, _, _ = problem.shape
        return tuple(Case(problem.resized(M=each)) for each in sorted({1, most} - {m}))


OP = _Deepgemm()
