"""What AITER's `fused_moe` does with a layer, with a row or with none, by the rules that its dialect records."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from engine.core.dialect import Dialect
from engine.core.model import Instance, Target
from engine.ops.moe_2stage.expression import UnknownRule, evaluate
from engine.ops.moe_2stage.flydsl_instances import instance_name
from engine.ops.moe_2stage.instances import kernel_name, serves, sorted_block_m, tile, tile_name
from engine.ops.moe_2stage.layer import STAGES, Layer
from engine.tables.format import Launch

# Traits of a dialect.
SHUFFLED_NAMES = "shuffled-fp4-names"  # its fp4 kernels are called MulABScaleShuffled
ANY_ACTIVATION = "any-activation"  # it takes the first row of a layer, whatever its act_type
OWN_ACTIVATION_FIRST = "own-activation-first"  # but only if no row has the layer's
FIRST_ROW_WINS = "first-row-wins"  # of rows with one key; an earlier AITER raises
DROPS_FALLBACKS, DROPS_TAGGED = "drops-fallbacks", "drops-tagged"  # rows, by `_tag`
HAS_FLYDSL = "flydsl"  # a row can name FlyDSL's kernels
LISTS_FLYDSL = "lists-flydsl"  # in a form that is known here, so that they are among our instances
FP4_ON_FLYDSL = "fp4-on-flydsl"  # it runs FlyDSL for fp4 layers, even with a row of CK's
SPLIT_FP4_ON_TILE = "split-fp4-on-tile"  # a ksplit above 1 sends an fp4 layer to CK Tile
SPLITS_BLOCK_SCALED = "splits-block-scaled"  # and makes CK split K in the first stage of a block-scaled one
SPLIT_MODULE_BY_KSPLIT = "split-module-by-ksplit"  # it builds the splitting kernels by ksplit alone, not by their name
SPLITS_ANY_SCALES = "splits-any-scales"  # it passes ksplit on for every kind of layer
SKIPS_BLOCK_ROWS, SKIPS_SMALL_BLOCK_ROWS = "skips-block-rows", "skips-small-block-rows"  # see `skips_row`
SPLITS_NEED_TWO_STEPS = "splits-need-two-steps"  # of K each, or it does not split

_TYPES = {"int8": "i8", "f16": "fp16", "fp4": "fp4x2"}
_SPLIT_EPILOGUE = "blkscaleSplitk"


class Config(NamedTuple):
    """A layer's kernels and settings, from its row or from AITER's defaults."""

    names: tuple[str, str]  # of the two stages' kernels
    block_m: int
    ksplit: int
    one_stage: bool


def looked_up_tokens(tokens: int, dialect: Dialect) -> tuple[int, ...]:
    """The token counts whose rows AITER tries, in order."""
    least, floors, tries_lower = _padding(dialect.rules)
    lower = [floor for floor in reversed(floors) if floor <= tokens]
    return tuple(lower if tries_lower else lower[:1]) or (max(least, 1 << (tokens - 1).bit_length()),)


def launch(
    layer: Layer, config: Config | None, instances: Sequence[Instance], target: Target, dialect: Dialect
) -> Launch:
    """The kernel of the layer's stage. Its back end is unknown if the dialect has no rule for it."""
    layer = layer._replace(tokens=looked_up_tokens(layer.tokens, dialect)[0])
    if config and (config.one_stage or config.names[0].startswith("flydsl_mxmoe")):
        return Launch("asm" if config.one_stage else "flydsl", config.names[0 if config.one_stage else layer.stage - 1])
    with suppress(UnknownRule):
        return _Dispatch(layer, instances, target, dialect).launch(config)
    return Launch("")


def runs_flydsl_instead(layer: Layer, dialect: Dialect) -> bool:
    return FP4_ON_FLYDSL in dialect.traits and layer.kind.tokens == "fp4" and layer.kind.weighted_stage == 2


def skips_row(layer: Layer, dialect: Dialect) -> bool:
    """Some versions read no row for a block-scaled Silu layer, or none if it has few tokens."""
    kind, pairs = layer.kind, looked_up_tokens(layer.tokens, dialect)[0] * layer.topk
    usual = (kind.weights, kind.scales, kind.activation, kind.output) == ("fp8", "block", "silu", "bf16")
    return usual and (SKIPS_BLOCK_ROWS in dialect.traits or (SKIPS_SMALL_BLOCK_ROWS in dialect.traits and pairs <= 128))


def has_split_name(name: str) -> bool:
    return _SPLIT_EPILOGUE in name


def short_name(name: str, layer: Layer, gfx: str, dialect: Dialect) -> str | None:
    """Our name for the tile of a kernel that AITER could have for this layer, whether or not it splits K."""
    if layer.stage == 1 and SPLITS_BLOCK_SCALED in dialect.traits:
        name = name.replace(_SPLIT_EPILOGUE, "blkscale")
    return tile_name(name, layer, gfx, SHUFFLED_NAMES in dialect.traits)


class _Dispatch:
    def __init__(self, layer: Layer, instances: Sequence[Instance], target: Target, dialect: Dialect) -> None:
        self._layer, self._instances, self._target, self._dialect = layer, instances, target, dialect
        self._rules, kind = _named(dialect.rules), layer.kind
        self._variables: dict[str, Any] = {
            "token": layer.tokens,
            "model_dim": layer.model_dim,
            "inter_dim": layer.inter_dim,
            "expert": layer.experts,
            "topk": layer.topk,
            "activation": kind.activation.capitalize(),
            "q_type": kind.quant_type.partition(".")[2],
            "dtype": _TYPES.get(kind.output, kind.output),
            "q_dtype_a": _TYPES.get(kind.tokens, kind.tokens),
            "q_dtype_w": _TYPES.get(kind.weights, kind.weights),
            "use_g1u1": kind.gated,
            "doweight_stage1": kind.weighted_stage == 1,
            "get_gfx": target.gfx,
        }

    def launch(self, config: Config | None) -> Launch:
        layer, traits = self._layer, self._dialect.traits
        name = config.names[layer.stage - 1] if config else ""
        foreign = next((each for each in ("flydsl", "opus", "cktile") if name.startswith(f"{each}_")), "")
        mixed = config and any(each.startswith(("flydsl_", "opus_moe1_")) for each in config.names)
        if config and mixed and HAS_FLYDSL in traits:
            if foreign == "flydsl":
                return self._flydsl(config)
            return Launch(foreign, name) if foreign else self._classic(name, config)
        if layer.kind.uses_ck_tile:
            return self._tile()
        if layer.kind.flydsl_family and LISTS_FLYDSL in traits:
            if layer.kind.biased and layer.kind.interleaved:
                return Launch("cktile")
            if FP4_ON_FLYDSL in traits or layer.kind.activation != "silu" or layer.kind.weights == "int4":
                return self._flydsl(self._flydsl_default())
        if layer.kind.ck_error:
            return Launch(foreign or ("asm" if name.startswith("_ZN") else "ck" if name else ""), name)
        config = config or self._default()
        if config.one_stage:
            return Launch("asm")
        if runs_flydsl_instead(layer, self._dialect):
            return Launch("flydsl")
        if layer.kind.weights == "fp4" and config.ksplit > 1 and SPLIT_FP4_ON_TILE in traits:
            return Launch("cktile")
        if not self._rule("first_on_ck", kernelName1=config.names[0]):
            if layer.stage == 1:
                return Launch("asm", name)
            if config.block_m not in (sizes := self._rule("assembly_block_ms")):
                config = config._replace(block_m=next((size for size in sizes if config.block_m < size), 128))
        if layer.stage == 2 and foreign and HAS_FLYDSL in traits:
            return Launch(foreign, name)
        return self._classic(name, config)

    def _rule(self, name: str, **more: Any) -> Any:
        return evaluate(self._rules.get(name, "unknown"), {**self._variables, **more})

    def _default(self) -> Config:
        one_stage = bool(self._rule("run_1stage"))
        known = {"run_1stage": one_stage, "BLOCK_SIZE_M": 32, "get_block_size_M": self._block_m()}
        ksplit = self._rule("ksplit", **known, get_ksplit=self._ksplit() if "split_tiles" in self._rules else 0)
        return Config(("", ""), self._rule("block_m", **known), ksplit, one_stage)

    def _flydsl_default(self) -> Config:
        kind = self._layer.kind
        first, second = (f"flydsl_moe{stage}_{kind.flydsl_family}_bf16_t" for stage in STAGES)
        if kind.weights == "int4":
            m = self._rule("int4_tile_m")
            return Config((f"{first}{m}x128x128", f"{second}{m}x128x128_atomic"), m, 0, False)
        m, k = self._rule("flydsl_tile_m"), 128 if self._layer.inter_dim % 256 else 256
        first += f"{m}x128x256{self._rule('flydsl_s1_sfx')}{'_gui' * kind.interleaved}"
        return Config((first, f"{second}{m}x128x{k}_atomic{self._rule('flydsl_s2_sfx')}"), m, 0, False)

    def _flydsl(self, config: Config) -> Launch:
        instance = self._instance(instance_name(config.names, self._layer))
        fits = instance and serves(self._layer, instance) and sorted_block_m(instance) == config.block_m
        return Launch("flydsl", config.names[self._layer.stage - 1], instance if fits else None)

    def _block_m(self) -> int:
        """The block_m with the fewest rounds of workgroups, and then the fewest idle CUs."""
        layer, cu_num = self._layer, max(1, self._target.cu_num)

        def waste(block_m: int) -> tuple[int, int]:
            workgroups = -(-layer.inter_dim // 128) * (layer.sorted_size(block_m) + block_m - 1) // block_m
            return -(-workgroups // cu_num), cu_num - workgroups % cu_num

        return min((32, 64, 128), key=waste)

    def _ksplit(self) -> int:
        """The most splits that idle CUs can take, in whole steps of K. 0 if there are more pairs than experts."""
        layer = self._layer
        workgroups = max(1, self._rule("split_tiles", tileN=128) * layer.pairs)
        most = -(-self._target.cu_num // workgroups) if layer.pairs <= layer.experts else 0
        return next((splits for splits in range(most, 1, -1) if layer.model_dim % (256 * splits) == 0), 0)

    def _classic(self, name: str, config: Config) -> Launch:
        """The named kernel if the layer's module has it, and else the one for block_m."""
        layer, gfx, traits, family = self._layer, self._target.gfx, self._dialect.traits, self._layer.kind.family
        can_split = layer.stage == 1 and layer.kind.scales == "block" and SPLITS_BLOCK_SCALED in traits
        splits = max(1, config.ksplit) if can_split else 1
        if SPLITS_NEED_TWO_STEPS in traits and layer.model_dim // splits < 512:
            splits = 1
        by_name = bool(name) and SPLIT_MODULE_BY_KSPLIT not in traits
        split_module = can_split and (has_split_name(name) if by_name else splits > 1)
        if splits > 1 and not split_module:
            return Launch("ck", error=f"the row has ksplit {splits}, but a first kernel that does not split K")
        note, short = "", short_name(name, layer, gfx, self._dialect)
        instance = self._instance(short) if has_split_name(name) == split_module else None
        misled = layer.stage == 1 and not can_split and SPLITS_ANY_SCALES in traits and config.ksplit > 1
        if instance and misled:
            return Launch("ck", name, None, config.ksplit)
        if not instance:
            if layer.kind.ck_error:
                return Launch("ck", name)
            own = f"tile_{family}_{gfx}_{layer.stage}"
            chosen = self._rule(own if own in self._rules else f"tile_{family}_{layer.stage}", block_m=config.block_m)
            if not chosen or misled or split_module != (splits > 1):
                return Launch("ck", error=f"it has no kernel for this layer with block_m {config.block_m}")
            short = f"{family}_gemm{layer.stage}_{chosen}"
            instance = self._instance(short)
            note = "the layer's module lacks the row's kernel, so block_m picks one" if name else ""
        full = kernel_name(short or "", layer, gfx, SHUFFLED_NAMES in traits)
        if split_module:
            return Launch("ck", full.replace("blkscale", _SPLIT_EPILOGUE), None, splits, note)
        return Launch("ck", full, instance, note=note)

    def _instance(self, name: str | None) -> Instance | None:
        return next((each for each in self._instances if each.name == name), None)

    def _tile(self) -> Launch:
        """CK Tile's block_m goes by the tokens alone, row or no row, and takes the first such tile in the list."""
        layer = self._layer
        wanted = layer.kind.family, layer.stage, 16 if layer.tokens < 2048 else 32 if layer.tokens < 16384 else 64
        fitting = (e for e in self._instances if (e.params["family"], e.params["stage"], tile(e)[0]) == wanted)
        if instance := next(fitting, None):
            name = kernel_name(instance.name, layer, self._target.gfx, SHUFFLED_NAMES in self._dialect.traits)
            return Launch("cktile", name, instance)
        return Launch("cktile")


@lru_cache(maxsize=16)
def _named(rules: tuple[str, ...]) -> dict[str, str]:
    return {name: expression for name, _, expression in (rule.partition(" = ") for rule in rules)}


@lru_cache(maxsize=16)
def _padding(rules: tuple[str, ...]) -> tuple[int, tuple[int, ...], bool]:
    with suppress(UnknownRule, TypeError, ValueError):
        names = ("least_tokens", "token_floors", "tries_lower_floors")
        least, floors, tries_lower = (evaluate(_named(rules).get(name, "unknown"), {}) for name in names)
        return int(least), tuple(map(int, floors)), bool(tries_lower)
    return 1, (), False
