"""Turns an a8w8 candidate into the arguments of csrc/kernels/a8w8.hpp."""

from collections.abc import Callable, Sequence

from engine.compiler.ck import CkCompiler
from engine.compiler.toolchain import rocm_toolchain, stock_toolchain
from engine.model import Candidate, Case
from engine.ops.a8w8.instances import padded, refusal, too_large
from engine.ops.base import Builder, Built, Environment

_TILE_PARAMETERS = (
    *("BLOCK_SIZE", "MPerBLOCK", "NPerBLOCK", "KPerBLOCK", "WAVE_TILE_M", "WAVE_TILE_N", "WAVE_MAP_M", "WAVE_MAP_N"),
    *("ABLOCK_TRANSFER", "BBLOCK_TRANSFER", "CBLOCK_TRANSFER", "CBLOCK_SPV"),
    *("CSHUFFLE_MX_PER_WAVE_PERSHUFFLE", "CSHUFFLE_NX_PER_WAVE_PERSHUFFLE"),
)


def template_arguments(case: Case, candidate: Candidate) -> str:
    params = candidate.instance.params
    tile = (params[name] for name in _TILE_PARAMETERS)
    return ",".join(
        [
            case.problem.dtype.capitalize(),
            "Padding::MNKPadding" if padded(case.problem, candidate) else "Padding::Default",
            str(case.bias).lower(),
            *(f"Sequence<{','.join(map(str, value))}>" if isinstance(value, tuple) else str(value) for value in tile),
            f"Scheduler::{params['LOOP_SCHED']}",
            f"Pipeline::v{params['PIPELINE_VERSION']}",
        ]
    )


def call_sizes(case: Case, candidate: Candidate) -> tuple[int, ...]:
    return (*case.problem.shape, 1 << candidate.split_k)


class A8w8Builder(Builder):
    def __init__(self, environment: Environment, report: Callable[[str], None]) -> None:
        toolchain = rocm_toolchain() if environment.device == "gpu" else stock_toolchain(report)
        self.compiler = CkCompiler("a8w8", environment.tree, toolchain, environment.target, environment.device)
        self.versions = {"compiler": toolchain.version, "CK headers": self.compiler.headers_digest[:12]}

    def build(self, calls: Sequence[tuple[Case, Candidate]]) -> list[Built]:
        asked = [(case, candidate) for case, candidate in calls if not too_large(case.problem)]
        keys = self.compiler.build([(template_arguments(*call), call_sizes(*call)) for call in asked])
        found = dict(zip(asked, keys, strict=True))
        return [
            Built(key)
            if (key := found.get((case, candidate)))
            else Built(refusal=refusal(case.problem, candidate) or "CK's IsSupportedArgument refuses it")
            for case, candidate in calls
        ]


BUILDER = A8w8Builder
