"""The tuned tables of the block-scaled GEMMs."""

from collections.abc import Sequence
from dataclasses import replace

from engine.core.dialect import Dialect, Trait
from engine.core.model import Instance, KernelChoice
from engine.ops.a8w8_blockscale import cktile
from engine.tables.format import NO_NAME
from engine.tables.padded_m import PaddedMFormat
from engine.tables.schema import ShapeSchema
from engine.tables.source_probes import GemmSources

HEADER = "gfx,cu_num,M,N,K,libtype,kernelId,splitK,us,kernelName,tflops,bw,errRatio"
_HEAD, _TAIL = 6, 7  # how many groups of a kernel's name come before and after its XDL per wave


class BlockscaleFormat(PaddedMFormat):
    """What the three block-scaled tables share."""

    def __init__(self, name: str, header: str, dtype: str, sources: GemmSources) -> None:
        super().__init__(name, header, ShapeSchema(("M", "N", "K"), (dtype,), None), sources)

    def dialect_of(self, columns: Sequence[str]) -> Dialect:
        """An AITER that has the gfx column picks the kernel by its name. The older ones go by the id."""
        dialect = super().dialect_of(columns)
        by_name = replace(dialect, by_name=dialect.backends, traits=(*dialect.traits, Trait.NAME_PER_CALL))
        return by_name if "gfx" in columns else dialect


def fp8_sources(function: str) -> GemmSources:
    """Where AITER keeps an fp8 op's sources. Both ops take their CK Tile kernels from one folder."""
    return GemmSources("gemm_op_a8w8.py", function, f"ck_{function}", *cktile.SOURCES)


class PlainFormat(BlockscaleFormat):
    """The table of a8w8-blockscale."""

    def dialect_of(self, columns: Sequence[str]) -> Dialect:
        return replace(super().dialect_of(columns), split_k=self.backends if "gfx" in columns else ())

    def kernel_name(self, instance: Instance, columns: Sequence[str]) -> str:
        """The change that brought the libtype column also put XDL per wave into every classic kernel's name."""
        if instance.backend != "ck":
            return instance.name
        groups, params = instance.name.split("_"), instance.params
        per_wave = [f"{params['WAVE_MAP_M']}x{params['WAVE_MAP_N']}"] if "libtype" in columns else []
        return "_".join([*groups[:_HEAD], *per_wave, *groups[-_TAIL:]])


class ShuffledFormat(BlockscaleFormat):
    """The table of a8w8-blockscale-bpreshuffle."""

    def dialect_of(self, columns: Sequence[str]) -> Dialect:
        return replace(super().dialect_of(columns), split_k=())  # although hundreds of shipped rows have one

    def row_error(self, choice: KernelChoice, dialect: Dialect) -> str:
        if choice.backend == "flydsl" and "flydsl" in dialect.routes:
            return "its FlyDSL kernels for this op run only on gfx1250"
        return super().row_error(choice, dialect)


class Fp4Format(BlockscaleFormat):
    """The table of a4w4-blockscale, which also holds assembly kernels."""

    backends = ("ck",)
    default_backend = "asm"
    fallback_name = "a4w4_blockscale_256x64x128x128_16x16_16x16_8x32x1_8x32x1_1x32x1x8_8_2x2_intrawave_v3"

    def dialect_of(self, columns: Sequence[str]) -> Dialect:
        return replace(super().dialect_of(columns), routes=("ck", "asm"))

    def row_error(self, choice: KernelChoice, dialect: Dialect) -> str:
        return "it tells CK from assembly by kernelName, and the row has none" * (choice.name in NO_NAME)

    def split_k_error(self, choice: KernelChoice) -> str:
        split = choice.backend == "ck" and choice.split_k > 0
        return "CK then reads the wrong part of the shuffled weights, so the result is wrong" * split
