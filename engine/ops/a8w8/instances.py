"""AITER's table of a8w8 instances, and the rules by which one of them meets a problem."""

import dataclasses
import runpy

from engine.aiter import AiterTree
from engine.errors import UserError
from engine.model import Candidate, Instance, Problem, Target

_DECODE_KERNEL = -4  # its key among AITER's defaults; no tuned table can name it
_MOST_BYTES = 2**31


def read_instances(tree: AiterTree) -> list[Instance]:
    """Every id in order, then the default decode kernel. The tree's own code supplies the names."""
    path = tree.csrc / "ck_gemm_a8w8/gemm_a8w8_common.py"
    if not path.is_file():
        raise UserError(f"{path}: AITER's table of a8w8 instances is missing")
    table = runpy.run_path(str(path))
    entries = [*sorted(table["kernels_list"].items()), (None, table["default_kernels_dict"][_DECODE_KERNEL])]
    return [Instance(dataclasses.asdict(entry), kernel_id, entry.name) for kernel_id, entry in entries]


def tile(instance: Instance) -> tuple[int, int, int]:
    params = instance.params
    return params["MPerBLOCK"], params["NPerBLOCK"], params["KPerBLOCK"]


def padded(problem: Problem, candidate: Candidate) -> bool:
    """Whether AITER would call the MNKPadding specialisation and not the Default one."""
    (m, n, k), (tile_m, tile_n, tile_k) = problem.shape, tile(candidate.instance)
    return bool(m % tile_m or n % tile_n or k % (tile_k << candidate.split_k))


def most_split_k(problem: Problem, instance: Instance, target: Target) -> int:
    """The largest splitK that AITER's tuner tries: the splits must find idle CUs, and have some of K each."""
    (m, n, k), (tile_m, tile_n, tile_k) = problem.shape, tile(instance)
    tiles = -(-m // tile_m) * -(-n // tile_n)
    return max(0, min(target.cu_num // tiles, (2 * k - 1) // tile_k).bit_length() - 1)


def too_large(problem: Problem) -> str:
    """CK's own test of this overflows its 32-bit integers, so it is not left to CK."""
    m, n, k = problem.shape
    sizes = {"X": m * k, "W": n * k, "Y": 2 * m * n}
    return next((f"{name} reaches CK's limit of 2 GiB" for name, size in sizes.items() if size >= _MOST_BYTES), "")


def refusal(problem: Problem, candidate: Candidate) -> str:
    """The condition of CK's `IsSupportedArgument` that this call fails, in words; empty if it fails none.

    CK answers only yes or no. This explains a no, and sends likely refusals to the back of the queue.
    """
    _, n, k = problem.shape
    params, splits = candidate.instance.params, 1 << candidate.split_k
    if k % 16:
        return "K is not a multiple of 16"
    if n % params["CBLOCK_SPV"][0]:
        return f"N is not a multiple of {params['CBLOCK_SPV'][0]}"
    if -(-k // (16 * splits)) * 16 * (splits - 1) >= k:
        return f"the last of {splits} splits of K would be empty"
    stages = _prefetch_stages(candidate.instance)
    if -(-k // (params["KPerBLOCK"] * splits)) <= stages:
        return f"the pipeline needs K above {stages * params['KPerBLOCK'] * splits}"
    return too_large(problem)


def _prefetch_stages(instance: Instance) -> int:
    """How many steps of K the pipeline loads ahead. CK wants more steps than that, except of v1."""
    version = instance.params["PIPELINE_VERSION"]
    if version != 2:
        return {1: 0, 3: 2}.get(version, 3)
    tile_m, tile_n, tile_k = tile(instance)  # v2 keeps 32 KiB in flight on each CU
    groups_per_cu = max(1, 256 // instance.params["BLOCK_SIZE"])
    return min(8, max(2, -(-(32768 // groups_per_cu) // ((tile_m + tile_n) * tile_k))))
