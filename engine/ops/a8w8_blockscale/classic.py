"""The block-scaled instances on classic CK (`libtype` ck): their tiles, template arguments and limits."""

from engine.core.model import Candidate, Instance, Problem
from engine.core.tiling import Tile
from engine.ops.ck.op import cpp

FLAGS = ("-mllvm -greedy-reverse-local-assignment=1", "-mllvm --amdgpu-use-amdgpu-trackers=1")
_TEMPLATE_PARAMETERS = (
    *("BLOCK_SIZE", "MPerBLOCK", "NPerBLOCK", "KPerBLOCK", "AK1", "BK1", "MPerXDL", "NPerXDL"),
    *("WAVE_MAP_M", "WAVE_MAP_N", "ABLOCK_TRANSFER", "BBLOCK_TRANSFER"),
    *("CSHUFFLE_MX_PER_WAVE_PERSHUFFLE", "CSHUFFLE_NX_PER_WAVE_PERSHUFFLE", "CBLOCK_TRANSFER", "CBLOCK_SPV"),
)
_PREFETCHED = 2  # steps of K. CK wants more steps than that, except of v1.


def tile(instance: Instance) -> Tile:
    params = instance.params
    traits = (False, params["MPerXDL"] == 16, params["PIPELINE_VERSION"] == 3, False)
    return Tile(params["MPerBLOCK"], params["NPerBLOCK"], params["KPerBLOCK"], params["BLOCK_SIZE"], 1, traits)


def template_arguments(instance: Instance) -> str:
    params = instance.params
    return cpp(
        *(params[name] for name in _TEMPLATE_PARAMETERS),
        f"Scheduler::{params['PIPELINE_Sched']}",
        f"Pipeline::v{params['PIPELINE_VERSION']}",
    )


def ragged_axes(problem: Problem, instance: Instance) -> str:
    """The axes that the tile does not divide, such as `MK`. AITER pads by these, whatever the split-K."""
    axes = zip("MNK", problem.shape, tile(instance)[:3], strict=True)
    return "".join(axis for axis, size, step in axes if size % step)


def ck_rejects(problem: Problem, candidate: Candidate, step_k: int, width: int) -> str:
    """CK's conditions for all three block-scaled ops, given the elements in a step of K and the width of a store."""
    (_, n, k), splits = problem.shape, 1 << candidate.split_k
    if n % width:
        return f"N is not a multiple of {width}"
    if candidate.instance.params["PIPELINE_VERSION"] != 1 and k <= _PREFETCHED * step_k * splits:
        return f"the pipeline needs K above {_PREFETCHED * step_k * splits}"
    return ""
