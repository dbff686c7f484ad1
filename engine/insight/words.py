"""Describes an instance's parameters in sentences, for those that the kernel families have in common."""

from typing import Any

from engine.core.model import Instance, Problem
from engine.core.text import counted
from engine.ops.base import Op

_SCHEDULES = {
    "intrawave": "Intrawave: each wave overlaps its own loads with its matrix instructions.",
    "interwave": "Interwave: the waves of a SIMD take turns, one multiplying while another loads.",
}
_PIPELINES = {
    1: "the simplest, which asks for the fewest registers",
    2: "meant to keep many loads from memory in flight",
    3: "meant to keep the matrix units busy",
    4: "meant to keep the matrix units busy, with two buffers in LDS",
    5: "meant to keep the matrix units busy, with loads further ahead",
}
_MOE_STAGES = {
    ("quantises", True): "It quantises its output, which saves AITER a kernel between the stages.",
    ("sorted_rows", True): "The rows between the stages stay in sorted order, so both stages must be of this kind.",
    ("mode", "atomic"): "Each expert's share is added to the output atomically.",
    ("mode", "reduce"): "Each expert's share is stored apart, and a second kernel sums them.",
    ("persist", True): "A fixed number of workgroups loop over the blocks of tokens.",
    ("b_nt", 2): "The weights are loaded with a hint not to keep them in the cache.",
}


def in_words(instance: Instance) -> list[str]:
    params = {name.lower(): value for name, value in instance.params.items()}

    def value(*names: str) -> Any:
        return next((params[name] for name in names if name in params), None)

    said = []
    rows = value("wave_tile_m", "mperxdl", "mperwmma", "m_warp_tile", "xdl")
    if rows and (columns := value("wave_tile_n", "nperxdl", "nperwmma", "n_warp_tile", "xdl")):
        down, across = value("wave_map_m", "mxdlperwave", "mrepeat"), value("wave_map_n", "nxdlperwave", "nrepeat")
        blocks = f", and each wave owns {down}×{across} such blocks" if down and across else ""
        said.append(f"A matrix instruction makes {rows}×{columns} outputs{blocks}.")
    if (down := value("mwaves", "waves_m", "block_m_warps")) and (
        across := value("nwaves", "waves_n", "block_n_warps")
    ):
        said.append(f"The tile is shared among {down}×{across} waves.")
    if (slices := value("block_k_warps")) and slices > 1:
        said.append(f"Each step of K is shared among {slices} such sets of waves.")
    if (version := value("pipeline_version", "gemmpipelineversion")) in _PIPELINES:
        said.append(f"Pipeline v{version} is {_PIPELINES[version]}.")
    if schedule := _SCHEDULES.get(str(value("loop_sched", "pipeline_sched")).lower()):
        said.append(schedule)
    if stages := value("num_stages", "stages"):
        said.append(f"The loop over K is pipelined {stages} deep.")
    if (group := value("group_size_m")) and group > 1:
        said.append(f"Tiles are taken in groups of {group} rows, so that neighbours share operands in the cache.")
    if (splits := value("num_ksplit", "split_k")) and splits > 1:
        said.append(f"Up to {splits} workgroups share each tile's K, and their partial sums are added afterwards.")
    if value("cache_modifier") == ".cg":
        said.append("The weights are loaded with .cg, a hint not to keep them in the nearest cache.")
    if instance.backend == "flydsl":
        said.append("It is a FlyDSL kernel, which AITER compiles for each layer when that is first called.")
        if stages := value("lds_stage"):
            said.append(f"X passes through {'two buffers in LDS, in turns' if stages == 2 else 'one buffer in LDS'}.")
        if value("use_async_copy"):
            said.append("Loads go straight to LDS, and not through registers.")
        if waves := value("waves_per_eu"):
            said.append(f"The compiler is asked to leave room for {counted(waves, 'wave')} on each SIMD.")
        if group := value("xcd_swizzle"):
            said.append(f"Tiles are dealt to the dies in groups of {group} rows, so that neighbours share a cache.")
        said += [text for (name, setting), text in _MOE_STAGES.items() if value(name) == setting]
        if (waves := value("k_wave")) and waves > 1:
            said.append(f"{waves} groups of waves share each tile's K.")
    return said


def part_name(op: Op, problem: Problem) -> str:
    """The part of its row that a problem is, such as `stage 2`; empty if the row has only one."""
    return ", ".join(f"{name} {value}" for name, value in op.schema.part(problem).items())


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.01 else f"{share:.0%}"
