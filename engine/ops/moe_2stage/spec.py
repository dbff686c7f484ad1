"""CK's two kernels of a mixture-of-experts layer, as AITER's `fused_moe` calls them."""

import math
from collections.abc import Hashable, Sequence

from engine.compiler.aiter_tree import AiterTree
from engine.core.dialect import Dialect
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.targets import rating
from engine.core.tiling import GemmShape, Tile
from engine.ops.base import Environment
from engine.ops.ck.op import Call, CkOp, beyond_2_gib
from engine.ops.moe_2stage import instances as kernels
from engine.ops.moe_2stage import tile_instances
from engine.ops.moe_2stage.defaults import launch
from engine.ops.moe_2stage.layer import SIZES, TILE_DTYPE, Layer, LayerKind
from engine.ops.moe_2stage.schema import MoeMissLine, MoeSchema
from engine.ops.moe_2stage.table import HEADER, MoeFormat
from engine.ops.moe_2stage.tile_instances import MOST_STREAMED
from engine.ops.shrinking import shrunk, shrunk_k, shrunk_n

FEW_EXPERTS = 4  # in a layer that is small enough to emulate whole


class _Fp4AsBf16(GemmShape):
    @property
    def widening(self) -> float:
        return 4


class _Moe(CkOp):
    name = "moe-2stage"
    title = "CK two-stage mixture of experts"
    sizes = (*SIZES, "stage")
    dtypes = ("fp8", "fp8-block", "fp8-tensor", "int8", "int8-tensor", "bf16", "f16", "fp4", TILE_DTYPE)
    miss_line = MoeMissLine(name)
    aiter_modules = (
        *((family, "module_moe_ck2stages") for family in ("moe", "moe_blockscale", "moe_mx")),
        ("moe_tile", "module_moe_cktile2stages"),
    )
    table: MoeFormat = MoeFormat("tuned_fmoe", HEADER, MoeSchema(SIZES, dtypes))

    def dtype_error(self, dtype: str, target: Target) -> str:
        kind = LayerKind.of(dtype)
        return kind.dtype_error or ("only gfx950 has fp4" if kind.weights == "fp4" and target.gfx != "gfx950" else "")

    def instances(self, tree: AiterTree, target: Target) -> Sequence[Instance]:
        return [*kernels.read_instances(tree, target), *tile_instances.read_instances(tree, target)]

    def is_plausible(self, target: Target, problem: Problem, us: float) -> bool:
        """Some shipped rows have the times of a far smaller layer, which no card could reach."""
        (operations, traffic), card = self.work(problem), rating(target)
        scaled = operations * Layer.of(problem).kind.operand_bytes
        return us * 1e6 > max(scaled / card.peak_tops, traffic / card.memory_tb_s)

    def default_kernel(
        self, problem: Problem, instances: Sequence[Instance], target: Target, dialect: Dialect
    ) -> Instance | None:
        return launch(Layer.of(problem), None, instances, target, dialect).instance

    def serves(self, problem: Problem, instance: Instance) -> bool:
        params = instance.params
        return bool(params["stage"] == problem.sizes[-1][1] and params["family"] == LayerKind.of(problem.dtype).family)

    def call(self, case: Case, candidate: Candidate, environment: Environment) -> Call:
        if candidate.instance.backend == "cktile":
            return tile_instances.call(Layer.of(case.problem), candidate.instance, environment)
        return kernels.call(Layer.of(case.problem), candidate.instance, environment.tree)

    def ck_rejects(self, problem: Problem, candidate: Candidate) -> str:
        layer, instance = Layer.of(problem), candidate.instance
        n, k = instance.params["NPerBlock"], kernels.tile(instance)[2]
        names = ("inter_dim", "model_dim")[:: 1 if layer.stage == 1 else -1]
        steps = zip(names, (layer.n, layer.k), (n, k), strict=True)
        return next((f"{name} is not a multiple of {step}" for name, size, step in steps if size % step), "")

    def we_reject(self, problem: Problem, candidate: Candidate) -> str:
        layer, instance = Layer.of(problem), candidate.instance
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
        kind = _Fp4AsBf16 if layer.kind.uses_ck_tile else GemmShape
        return kind(-(-layer.pairs // reached), layer.matrices * layer.n, layer.k, reached, layer.kind.operand_bytes)

    def tile(self, instance: Instance) -> Tile:
        (m, n, k), params = kernels.tile(instance), instance.params
        first, v3 = params["stage"] == 1, params.get("GemmPipelineVersion") == 3
        return Tile(m, 2 * n if first else n, k, params["BLOCK_SIZE"], 1, (first, v3))

    def summary(self, instance: Instance) -> str:
        params, sizes = instance.params, "×".join(map(str, kernels.tile(instance)))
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
        return kernels.tile(candidate.instance)[0]  # the tokens are sorted into blocks once, for both stages

    def small_problem(self, problem: Problem, candidate: Candidate) -> Problem:
        """Each expert keeps about two blocks of tokens, and each token goes to all but one of the experts."""
        layer, (m, _, k) = Layer.of(problem), kernels.tile(candidate.instance)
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
        tokens = Layer.of(problem).tokens
        fewer = problem.resized(token=tokens - 1)
        return (Case(fewer),) if tokens > 1 and problem in self.table.lookups(fewer, self.table.latest) else ()


OP = _Moe()
