"""The tuned tables of the block-scaled GEMMs."""

from collections.abc import Sequence
from dataclasses import replace

from engine.dialect import Dialect
from engine.model import Instance
from engine.tables.padded_m import PaddedMFormat
from engine.tables.spelling import Spelling

HEADER = "gfx,cu_num,M,N,K,libtype,kernelId,splitK,us,kernelName,tflops,bw,errRatio"
_HEAD, _TAIL = 6, 7  # how many groups of a kernel's name come before and after its XDL per wave


class BlockscaleFormat(PaddedMFormat):
    def __init__(self, name: str, header: str, dtype: str) -> None:
        super().__init__(name, header, Spelling(("M", "N", "K"), (dtype,), None))

    def dialect_of(self, columns: Sequence[str]) -> Dialect:
        """An AITER that has the gfx column picks the kernel by its name. The older ones go by the id."""
        dialect = super().dialect_of(columns)
        return replace(dialect, by_name=dialect.backends) if "gfx" in columns else dialect


class PlainFormat(BlockscaleFormat):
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
    def dialect_of(self, columns: Sequence[str]) -> Dialect:
        return replace(super().dialect_of(columns), split_k=())  # although hundreds of shipped rows have one
