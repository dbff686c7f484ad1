"""The two kernels of a mixture-of-experts layer, CK's or FlyDSL's, as AITER's `fused_moe` calls them."""

import math
from collections.abc import Hashable, Sequence
from functools import lru_cache
from types import MappingProxyType

from engine.compiler.aiter_tree import AiterTree
from engine.core.dialect import Dialect
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.targets import rating
from engine.core.tiling import GemmShape, Tile
from engine.ops.base import Environment
from engine.ops.ck.op import Call, CkOp, beyond_2_gib
from engine.ops.flydsl.family import LIBTYPE
from engine.ops.moe_2stage import flydsl_instances, flydsl_limits, tile_instances
from engine.ops.moe_2stage import instances as kernels
from engine.ops.moe_2stage.defaults import launch
from engine.ops.moe_2stage.flydsl_call import MoeFamily
from engine.ops.moe_2stage.layer import SIZES, TILE_DTYPE, Layer, LayerKind
from engine.ops.moe_2stage.schema import MoeMissLine, MoeSchema
from engine.ops.moe_2stage.table import HEADER, MoeFormat
from engine.ops.moe_2stage.tile_instances import MOST_STREAMED
from engine.ops.shrinking import shrunk, shrunk_k, shrunk_n

FEW_EXPERTS = 4  # in a layer that is small enough to emulate whole
_FLYDSL = ("fp4-swiglu", "fp8+fp4", "fp8+fp4-swiglu", "fp8-mx", "bf16+fp4-situv2", "bf16+int4-mx")  # and not CK
_LAUNCH_US = 2.0  # about the least that any kernel takes


class _Fp4AsFp8(GemmShape):
    @property
    def widening(self) -> float:
        return 2


class _Fp4AsBf16(GemmShape):
    @property
    def widening(self) -> float:
        return 4


class _Moe(CkOp):
    name = "moe-2stage"
    title = "Two-stage mixture of experts"
    public_function = "fused_moe"
    sizes = (*SIZES, "stage")
    dtypes = ("fp8", "fp8-block", "fp8-tensor", "int8", "int8-tensor", "bf16", "f16", "fp4", TILE_DTYPE, *_FLYDSL)
    backends = MappingProxyType({LIBTYPE: MoeFamily()})
    miss_line = MoeMissLine(name)
    aiter_modules = (
        *((family, "module_moe_ck2stages") for family in ("moe", "moe_blockscale", "moe_mx")),
        ("moe_tile", "module_moe_cktile2stages"),
    )
    table: MoeFormat = MoeFormat("tuned_fmoe", HEADER, MoeSchema(SIZES, dtypes))

    def dtype_error(self, dtype: str, target: Target) -> str:
        kind = LayerKind.of(dtype)
        if kind.flydsl_family and target.gfx == flydsl_instances.ARCH:
            return ""
        return kind.ck_error or ("only gfx950 has fp4" if kind.weights == "fp4" and target.gfx != "gfx950" else "")

    def lacking_in(self, tree: AiterTree, dtype: str) -> str:
        kind = LayerKind.of(dtype)
        if kind.flydsl_family and kind.ck_error and not flydsl_instances.has_lists(tree):
            return f"{kind.ck_error}, as {tree.label} lacks FlyDSL's"
        return ""

    def instances(self, tree: AiterTree, target: Target) -> Sequence[Instance]:
        lists = kernels, tile_instances, flydsl_instances
        return [instance for each in lists for instance in each.read_instances(tree, target)]

    def is_plausible(self, target: Target, problem: Problem, us: float) -> bool:
        """Some shipped rows have the times of a far smaller layer, which no card could reach."""
        (operations, traffic), card = self.work(problem), rating(target)
        scaled = operations * Layer.of(problem).kind.operand_bytes
        return us * 1e6 > max(scaled / card.peak_tops, traffic / card.memory_tb_s)

    def default_kernel(
        self, problem: Problem, instances: Sequence[Instance], target: Target, dialect: Dialect
    ) -> Instance | None:
        return launch(Layer.of(problem), None, instances, target, dialect).instance

    def kind_of(self, problem: Problem) -> Hashable:
        return problem.dtype, _layer(problem).stage

    def serves(self, problem: Problem, instance: Instance) -> bool:
        return kernels.serves(_layer(problem), instance)

    def call(self, case: Case, candidate: Candidate, environment: Environment) -> Call:
        if candidate.instance.backend == "cktile":
            return tile_instances.call(Layer.of(case.problem), candidate.instance, environment)
        return kernels.call(Layer.of(case.problem), candidate.instance, environment.tree)

    def ck_rejects(self, problem: Problem, candidate: Candidate) -> str:
        layer, instance = _layer(problem), candidate.instance
        if instance.backend == LIBTYPE:
            return flydsl_limits.refusal(layer, instance)
        n, k = instance.params["NPerBlock"], kernels.tile(instance)[2]
        names = ("inter_dim", "model_dim")[:: 1 if layer.stage == 1 else -1]
        steps = zip(names, (layer.n, layer.k), (n, k), strict=True)
        return next((f"{name} is not a multiple of {step}" for name, size, step in steps if size % step), "")

    def we_reject(self, problem: Problem, candidate: Candidate) -> str:
        layer, instance = _layer(problem), candidate.instance
        if instance.backend == LIBTYPE:
            return flydsl_limits.wrong_output(layer, instance)
        if layer.kind.ck_error:
            return layer.kind.ck_error
        size = layer.kind.operand_bytes
        if size == 1 and instance.params["LoadWidth"] == 8:
            return "its output is wrong: AITER builds it to load weights by 8 bytes, and shuffles them by 16"
        offsets = (layer.experts - 1) * layer.matrices * layer.n * layer.k * min(size, 1)
        if layer.kind.uses_ck_tile:
            offsets /= 16  # only its scales are found that way
        if offsets >= 2**31 and layer.kind.scales != "block":
            return "CK finds an expert's weights with a 32-bit offset, which overflows for the last experts"
        inputs, expert = layer.input_rows * layer.k * layer.kind.token_bytes, layer.matrices * layer.n * layer.k * size
        return beyond_2_gib(**{"the input": inputs, "the output": 2 * layer.output_rows * layer.n, "an expert": expert})

    def gemm_shape(self, problem: Problem) -> GemmShape:
        """A GEMM for each expert that even routing is expected to reach. Gate and up lie side by side."""
        layer = Layer.of(problem)
        reached = round(layer.experts * (1 - (1 - layer.topk / layer.experts) ** layer.tokens))
        kind = {4: _Fp4AsBf16, 2: _Fp4AsFp8}.get(int(layer.kind.token_bytes / layer.kind.operand_bytes), GemmShape)
        return kind(-(-layer.pairs // reached), layer.matrices * layer.n, layer.k, reached, layer.kind.operand_bytes)

    def tile(self, instance: Instance) -> Tile:
        (m, n, k), params = kernels.tile(instance), instance.params
        first, v3 = params["stage"] == 1, params.get("GemmPipelineVersion") == 3
        return Tile(
            m, 2 * n if first else n, k, params.get("BLOCK_SIZE") or flydsl_instances.threads(instance), 1, (first, v3)
        )

    def summary(self, instance: Instance) -> str:
        params, sizes = instance.params, "×".join(map(str, kernels.tile(instance)))
        if instance.backend == LIBTYPE:
            return f"{sizes} FlyDSL {flydsl_instances.details(instance)}".rstrip()
        if instance.backend == "cktile":
            return f"{sizes} CK Tile, {params['Block_Per_CU']} per CU"
        return f"{sizes} v{params['GemmPipelineVersion']}"

    def work(self, problem: Problem) -> tuple[int, int]:
        """Unlike a row's `bw`, this counts only the experts that are reached, so that it stays under the roofline."""
        layer, shape = Layer.of(problem), self.gemm_shape(problem)
        inputs = (layer.input_rows * layer.kind.token_bytes + shape.batch * shape.n * shape.operand_bytes) * layer.k
        return 2 * layer.pairs * shape.n * layer.k, math.ceil(inputs) + 2 * layer.output_rows * layer.n

    def group(self, problem: Problem) -> Hashable:
        return problem.sizes[:-1], problem.dtype

    def coupling_key(self, candidate: Candidate) -> Hashable:
        """The tokens are sorted into blocks once, for both stages, and the second reads what the first writes."""
        block_m = kernels.sorted_block_m(candidate.instance)
        return (block_m, "sorted rows") if candidate.instance.params.get("sorted_rows") else block_m

    def untimed_us(self, problem: Problem, candidate: Candidate, target: Target, dialect: Dialect) -> float:
        """AITER quantises a first stage's output with a kernel of its own, unless FlyDSL's has done so."""
        layer = _layer(problem)
        kind, fused = layer.kind, candidate.instance.params.get("quantises")
        if LIBTYPE not in dialect.backends or not kind.flydsl_family or layer.stage == 2:
            return 0
        traffic = layer.pairs * layer.n * (2 + kind.token_bytes)
        return 0 if fused or kind.tokens == "bf16" else _LAUNCH_US + traffic / rating(target).memory_tb_s / 1e6

    def small_problem(self, problem: Problem, candidate: Candidate) -> Problem:
        """Each expert keeps about two blocks of tokens, and each token goes to all but one of the experts."""
        layer, (m, _, k) = Layer.of(problem), kernels.tile(candidate.instance)
        if candidate.instance.backend == LIBTYPE:
            small = flydsl_limits.small_layer(layer, candidate.instance)
            return problem.resized(**dict(zip(SIZES, small[:5], strict=True)))
        past_streaming = layer.kind.uses_ck_tile and layer.tokens > MOST_STREAMED  # which is another kernel
        n, k = shrunk_n(layer.n, candidate.instance.params["NPerBlock"]), shrunk_k(layer.k, k)
        return problem.resized(
            token=shrunk(layer.tokens, MOST_STREAMED + 1 if past_streaming else 2 * m, m),
            model_dim=k if layer.stage == 1 else n,
            inter_dim=n if layer.stage == 1 else k,
            expert=min(layer.experts, FEW_EXPERTS),
            topk=min(layer.topk, FEW_EXPERTS - 1),
        )

    def production_cases(self, problem: Problem, candidate: Candidate, bias: bool) -> tuple[Case, ...]:
        if candidate.instance.backend == "cktile":  # it is never in a row
            return ()
        layer = Layer.of(problem)
        counts = [layer.tokens - 1]
        if candidate.instance.backend == LIBTYPE:
            counts.append(flydsl_limits.misdealt_tokens(layer, candidate.instance, layer.tokens // 2 + 1) or 0)
        others = (problem.resized(token=tokens) for tokens in dict.fromkeys(counts) if 0 < tokens < layer.tokens)
        return tuple(Case(each) for each in others if problem in self.table.lookups(each, self.table.latest))


_layer = lru_cache(maxsize=64)(Layer.of)  # each of thousands of instances asks
OP = _Moe()
