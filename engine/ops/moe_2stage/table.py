"""AITER's tuned_fmoe.csv. A row has a kernel and a time for each stage, and one block_m for both."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

from engine.dialect import Dialect
from engine.model import Candidate, Instance, KernelChoice, Problem, Result, Target
from engine.ops.moe_2stage.defaults import looked_up_tokens
from engine.ops.moe_2stage.instances import kernel_name, tile, tile_name
from engine.ops.moe_2stage.layer import STAGES, Kind, Layer
from engine.tables.cells import number, whole
from engine.tables.format import Cells, Counted, TableFormat, recorded_us
from engine.targets import gfx_of

RECENT = "recent"  # the trait of an AITER that pads tokens, and names fp4 kernels, as the latest does
_KEY = "token,model_dim,inter_dim,expert,topk,act_type,dtype,q_dtype_a,q_dtype_w,q_type,use_g1u1,doweight_stage1"
HEADER = f"cu_num,{_KEY},block_m,ksplit,us1,kernelName1,err1,us2,kernelName2,err2,us,run_1stage,tflops,bw,_tag"
_LISTED = f"gfx,cu_num,{_KEY},stage,block_m,kernelId,us,kernelName,tflops,bw,errRatio"
_BACKENDS = {"_ZN": "asm", "flydsl": "flydsl", "opus": "opus", "cktile": "cktile"}  # by a part of the name
_SHARE = {1: 2 / 3, 2: 1 / 3}  # of a layer's operations


class MoeFormat(TableFormat):
    backends = ("ck",)
    axis = "token"
    first_row_wins = True

    def dialect_of(self, columns: Sequence[str]) -> Dialect:
        """The latest shipped table has `_tag`, and what the latest tuner writes has `gfx` instead."""
        recent = not {"_tag", "gfx", "xbf16"}.isdisjoint(columns)
        return replace(super().dialect_of(columns), by_name=("ck",), traits=(RECENT,) if recent else ())

    def parts(self, problem: Problem) -> Sequence[Problem]:
        return [problem.resized(stage=stage) for stage in STAGES]

    def lookups(self, problem: Problem, dialect: Dialect) -> Sequence[Problem]:
        layer = Layer.of(problem)
        return [problem.resized(token=tokens) for tokens in looked_up_tokens(layer.tokens, RECENT in dialect.traits)]

    def kernel_key(self, problem: Problem, dialect: Dialect) -> Hashable:
        return None if Kind.of(problem.dtype).on_tile else problem  # no row selects a CK Tile kernel

    def read(self, row: Cells, problem: Problem, dialect: Dialect) -> KernelChoice:
        layer = Layer.of(problem)
        name, us = row[f"kernelName{layer.stage}"], recorded_us(row[f"us{layer.stage}"])
        one_stage = row["run_1stage"].lower() == "true" or number(row["run_1stage"]) > 0
        name = row["kernelName1"] if one_stage else name
        backend = next((backend for mark, backend in _BACKENDS.items() if mark in name), "ck")
        if one_stage or (backend != "ck" and not all(number(row[f"us{stage}"]) > 0 for stage in STAGES)):
            # Only the whole layer was timed, so each stage has its share to beat.
            whole_layer = f"{'one-stage ' * one_stage}{backend}, pro rata"
            total = recorded_us(row["us"])
            return KernelChoice(whole_layer, name, -1, 0, total and total * _SHARE[layer.stage])
        if backend == "ck" and layer.stage == 1 and layer.kind.scales == "block" and whole(row["ksplit"]) > 1:
            backend = "ck with split-K"
        if backend == "ck":
            gfx = row.get("gfx") or gfx_of(whole(row["cu_num"])) or ""
            short = tile_name(name, layer, gfx, RECENT in dialect.traits)
            name = short if short and short.split("x")[1] == str(whole(row["block_m"])) else name
        return KernelChoice(backend, name, -1, 0, us)

    def name_for(self, instance: Instance, problem: Problem, target: Target, dialect: Dialect) -> str:
        return kernel_name(instance.name, Layer.of(problem), target.gfx, RECENT in dialect.traits)

    def export_error(self, candidate: Candidate, dialect: Dialect) -> str:
        if candidate.instance.backend == "cktile":
            return "AITER picks its CK Tile kernel by the number of tokens alone, so no row could select this one"
        return ""

    def row(
        self, op: Counted, target: Target, results: Sequence[Result], dialect: Dialect, timed: bool
    ) -> dict[str, str]:
        cells = self.listed(op, target, results[0], None)
        cells |= {"ksplit": "0", "run_1stage": "0", "xbf16": "0", "flat": "0", "_tag": ""}
        for stage, result in zip(STAGES, results, strict=True):
            name = self.name_for(result.candidate.instance, result.problem, target, dialect)
            us = str(round(result.us, 4)) if timed and result.us else ""
            cells |= {f"us{stage}": us, f"kernelName{stage}": name, f"err{stage}": f"{result.err_ratio or 0:.1%}"}
        if timed and (total := round(sum(round(result.us or 0, 4) for result in results), 4)):
            operations, traffic = _work(Layer.of(results[0].problem))
            speeds = {"us": total, "tflops": round(operations / total / 1e6, 2), "bw": round(traffic / total / 1e3, 2)}
            cells |= {name: str(value) for name, value in speeds.items()}
        return cells

    @property
    def listing_columns(self) -> Sequence[str]:
        return _LISTED.split(",")

    def listed(self, op: Counted, target: Target, result: Result, us: float | None) -> dict[str, str]:
        instance = result.candidate.instance
        return {
            **super().listed(op, target, result, us),
            **self.spelling.part(result.problem),
            "block_m": str(tile(instance)[0]),
            "kernelName": self.name_for(instance, result.problem, target, self.latest),
        }


def _work(layer: Layer) -> tuple[int, int]:
    """Of both stages. AITER counts every expert's weights, a whole byte for fp4, and nothing between the stages."""
    size, weights = math.ceil(layer.kind.operand_bytes), 3 * layer.model_dim * layer.inter_dim
    return 2 * layer.pairs * weights, layer.experts * weights * size + layer.tokens * layer.model_dim * (size + 2)
