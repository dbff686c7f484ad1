"""The three families whose instances can be derived: how AITER spells each, and what each alone refuses."""

from collections.abc import Iterator, Sequence
from types import MappingProxyType

from engine.core.model import Instance, Target
from engine.ops.ck.tiles.design import SCHEDULERS, WAVE, Design
from engine.ops.ck.tiles.rules import WIDEST, Load, Params, Store, TileRules, idle_threads, loads_a_thread

_INTRAWAVE = SCHEDULERS[:1]
_TILE = ("BLOCK_SIZE", "MPerBLOCK", "NPerBLOCK", "KPerBLOCK")
_MAP = ("WAVE_MAP_M", "WAVE_MAP_N")
_LOADS = ("ABLOCK_TRANSFER", "BBLOCK_TRANSFER")
_STORE = ("CBLOCK_TRANSFER", "CBLOCK_SPV")
_SHUFFLE = ("CSHUFFLE_MX_PER_WAVE_PERSHUFFLE", "CSHUFFLE_NX_PER_WAVE_PERSHUFFLE")
_SCALES = ("ScaleBlockM", "ScaleBlockN", "ScaleBlockK")
_WIDTHS = ("AK1", "BK1")
_XDL = ("MPerXDL", "NPerXDL")
_AFTER_THE_TILE = (*_WIDTHS, *_XDL, *_MAP, *_LOADS, *_SHUFFLE, *_STORE, "PIPELINE_Sched", "PIPELINE_VERSION")
_SCALE_BLOCK = 128


class _Family(TileRules):
    """A family that AITER describes by these fields, and names by these groups of them."""

    prefix: str
    xdl_fields = _XDL
    scheduler_field = "PIPELINE_Sched"
    named: tuple[Sequence[str], ...]  # the groups before the transfers

    def design(self, instance: Instance) -> Design:
        params = instance.params
        _, m, n, k = (params[name] for name in _TILE)
        xdl = params[self.xdl_fields[0]]
        waves = m // (xdl * params[_MAP[0]]), n // (xdl * params[_MAP[1]])
        return Design(m, n, k, waves, xdl, params["PIPELINE_VERSION"], params[self.scheduler_field])

    def params(self, design: Design, x: Load, w: Load, store: Store) -> Params:
        groups = {
            _TILE: (design.threads, *design[:3]),
            _SCALES: (1, _SCALE_BLOCK, _SCALE_BLOCK),
            _WIDTHS: (x.width, w.width),
            self.xdl_fields: (design.xdl, design.xdl),
            _MAP: design.repeats,
            _LOADS: (x.cluster, w.cluster),
            _SHUFFLE: store.shuffle,
            _STORE: (store.cluster, self.store_widths(store.width)),
            (self.scheduler_field, "PIPELINE_VERSION"): (design.scheduler, design.pipeline),
        }
        known = {name: value for names, values in groups.items() for name, value in zip(names, values, strict=True)}
        return {name: known[name] for name in self.fields}

    def store_widths(self, width: int) -> tuple[int, ...]:
        """Of the sums, W's scales and X's scales."""
        return width, width, 1

    def name(self, params: Params, later: bool = False) -> str:
        groups = [[params[name] for name in names] for names in (*self.named, *[_MAP] * later)]
        groups += [*(params[name] for name in (*_LOADS, *_STORE)), [params[name] for name in _SHUFFLE]]
        schedule = params[self.scheduler_field].lower(), f"v{params['PIPELINE_VERSION']}"
        return "_".join([self.prefix, *("x".join(map(str, group)) for group in groups), *schedule])


class RowwiseRules(_Family):
    """The rules of a8w8."""

    prefix = "a8w8_rowwise"
    pipelines = MappingProxyType({1: SCHEDULERS, 2: SCHEDULERS, 3: _INTRAWAVE, 4: _INTRAWAVE, 5: _INTRAWAVE})
    library = "gemm_multiply_multiply/*_xdl_*_bf16/*_mk_nk_mn.hpp"
    xdl_fields = ("WAVE_TILE_M", "WAVE_TILE_N")
    scheduler_field = "LOOP_SCHED"
    fields = (*_TILE, *xdl_fields, *_MAP, *_LOADS, *_STORE, *_SHUFFLE, scheduler_field, "PIPELINE_VERSION")
    lists = MappingProxyType({"ck_gemm_a8w8/gemm_a8w8_common.py": "kernels_list"})
    named = (_TILE, xdl_fields, _MAP)

    def lds_bytes(self, design: Design, target: Target) -> int:
        padding = 2 if target.gfx == "gfx950" else 0  # a row for each operand
        return (design.m + design.n + padding) * design.k * (2 if design.pipeline == 4 else 1)

    def own_faults(self, design: Design, target: Target) -> Iterator[str]:
        if design.pipeline >= 3:
            yield from idle_threads(design)


class PreshuffleRules(_Family):
    """The rules of a8w8-bpreshuffle. W goes from memory to the registers of every wave that needs it."""

    prefix = "a8w8_bpreshuffle"
    pipelines = MappingProxyType(dict.fromkeys((1, 2, 3), _INTRAWAVE))
    xdls = (16,)  # as AITER shuffles W
    library = "gemm_multiply_multiply_wp/f8_f8_bf16/*.hpp"
    fields = (*_TILE, *_AFTER_THE_TILE)
    lists = MappingProxyType({"ck_gemm_a8w8_bpreshuffle/gemm_a8w8_bpreshuffle_common.py": "kernels_list"})
    named = (_TILE, _WIDTHS, _XDL)

    def lds_bytes(self, design: Design, target: Target) -> int:
        return design.m * design.k * (1 if design.pipeline == 1 else 2)

    def widths_of_x(self, design: Design, target: Target) -> tuple[int, ...]:
        """From a K of 128, gfx950 takes X in two halves of 16 bytes. CK puts the second one load after the first."""
        return (WIDEST,) if target.gfx == "gfx950" and design.k >= 128 else super().widths_of_x(design, target)

    def bytes_a_lane(self, design: Design) -> int:
        return design.m * design.k // design.threads + design.n * design.k // (WAVE * design.waves[1])

    def own_faults(self, design: Design, target: Target) -> Iterator[str]:
        if design.pipeline != 3:
            return
        if design.repeats[0] < 4:
            yield f"pipeline v3 needs 64 rows of the tile for each wave along M, so {64 * design.waves[0]} in all"
        # It deals the loads out over all but two of a wave's steps along M, those of W first.
        steps, (of_x, of_w) = design.repeats[0] - 2, loads_a_thread(design, self.widths_of_x(design, target))
        fewer, fuller_steps = divmod(of_x + of_w, steps)
        more = fewer + bool(fuller_steps)
        if more * fuller_steps > of_w:
            steps_of_w = of_w // more
        else:
            steps_of_w = fuller_steps + (of_w - more * fuller_steps) // fewer if fewer else steps
        if steps_of_w >= steps:
            yield "pipeline v3 would have no step left in which to load X: raise the tile's M or K, or take fewer waves"


class BlockscaleRules(_Family):
    """The rules of a8w8-blockscale."""

    prefix = "a8w8_blockscale"
    pipelines = MappingProxyType(dict.fromkeys((1, 3), _INTRAWAVE))
    library = "gemm_ab_scale/*_f8_f8_bf16/*_mk_nk_mn_128_128_128.hpp"
    fields = (_TILE[0], *_SCALES, *_TILE[1:], *_AFTER_THE_TILE)
    lists = MappingProxyType(
        {
            "ck_gemm_a8w8_blockscale/gemm_a8w8_blockscale_common.py": "kernels_list",
            "ck_gemm_a8w8_blockscale/gemm_a8w8_blockscale_instance.py": "candidate_kernels_dict",
        }
    )
    named = (_SCALES, _TILE, _WIDTHS, _XDL)

    def store_widths(self, width: int) -> tuple[int, ...]:
        return (width,)

    def lds_bytes(self, design: Design, target: Target) -> int:
        return (design.m + design.n) * design.k

    def own_faults(self, design: Design, target: Target) -> Iterator[str]:
        if design.k < _SCALE_BLOCK:
            yield f"the tile's K must be at least a block of scales, which is {_SCALE_BLOCK}"
        if design.n % _SCALE_BLOCK and _SCALE_BLOCK % design.n:
            yield f"the tile's N must divide a block of scales, which is {_SCALE_BLOCK}, or be a multiple of it"
        if design.pipeline == 3 and max(design.n, design.k) > _SCALE_BLOCK:
            yield f"pipeline v3 takes one scale of W a step, so the tile's N and K are at most {_SCALE_BLOCK}"
        yield from idle_threads(design)
