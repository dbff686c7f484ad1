"""A stage's call of FlyDSL, made through the function of `fused_moe` that a row's name would be given to."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock, patch

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.tiling import Tile
from engine.ops.base import Layout
from engine.ops.flydsl.family import FlydslFamily
from engine.ops.moe_2stage import flydsl_instances, flydsl_limits
from engine.ops.moe_2stage.layer import SITU_BETAS, Layer
from engine.ops.stubbing import stubbed_imports

_UNUSED = ("aiter.ops.opus", "aiter.ops.opus.moe_stage1_a8w4", "aiter.ops.flydsl.kernels.mega_moe_gfx1250.types")


class MoeFamily(FlydslFamily):
    """FlyDSL's kernels for both stages."""

    source = flydsl_instances.LISTS
    archs = (flydsl_instances.ARCH,)
    hints = ("waves_per_eu", "b_nt", "use_async_copy", "cu_num_mul")

    def is_in(self, tree: AiterTree, target: Target) -> bool:
        return super().is_in(tree, target) and flydsl_instances.has_lists(tree)

    def compiled_in(self, case: Case, candidate: Candidate) -> Hashable:
        return case.problem.resized(token=1)

    def tile(self, instance: Instance) -> Tile:
        return Tile(*flydsl_instances.tile(instance), flydsl_instances.threads(instance))

    def rejects(self, problem: Problem, candidate: Candidate) -> str:
        layer, instance = Layer.of(problem), candidate.instance
        if instance.params["family"] != layer.kind.flydsl_family or instance.params["stage"] != layer.stage:
            return "it is for another stage or kind of layer"
        return flydsl_limits.refusal(layer, instance) or flydsl_limits.wrong_output(layer, instance)

    def buffers(self, case: Case, candidate: Candidate, target: Target) -> Sequence[Layout]:
        return list(layouts(Layer.of(case.problem), candidate.instance).values())

    def call(self, buffers: Sequence[Any], case: Case, candidate: Candidate) -> None:
        layer, instance = Layer.of(case.problem), candidate.instance
        given = dict(zip(layouts(layer, instance), buffers, strict=True))
        module, name = _fused_moe(), flydsl_instances.kernel_name(instance)
        if layer.stage == 1:
            wrapper, weights = "_flydsl_stage1_wrapper", (given["weights"], None)
            activation = getattr(module.ActivationType, layer.kind.activation.capitalize())
            options = {"activation": activation, "v2_output_layout": instance.params["sorted_rows"]}
            if layer.kind.activation == "situv2":
                options |= dict(zip(("situ_beta", "situ_linear_beta"), SITU_BETAS, strict=True))
        else:
            reads_sorted, weights = name.startswith(flydsl_instances.READS_SORTED), (None, given["weights"])
            wrapper = "_flydsl_v2_stage2_wrapper" if reads_sorted else "_flydsl_stage2_wrapper"
            options = {"model_dim": layer.model_dim, "inter_dim": layer.inter_dim, "num_experts": layer.experts}
            options |= {"sorted_weights": given["routing_weights"], "block_m": instance.params["block_m"]}
        for keyword, own in (("a{}_scale", "token_scales"), ("w{}_scale", "weight_scales"), ("bias{}", "biases")):
            options[keyword.format(layer.stage)] = given.get(own)
        lists = given["ids"], given["experts"], given["count"]
        allocated = [given[each] for each in ("stored", "stored_scales") if each in given]
        with patch("torch.empty", _handing_out(allocated)):
            arguments = given["tokens"], *weights, *lists, given.get("output"), layer.topk
            getattr(module, wrapper)(*arguments, kernelName=name, **options)


def layouts(layer: Layer, instance: Instance) -> dict[str, Layout]:
    """The buffers of a call, of which the first is the one that its first kernel stores to.

    That is `stored` if it is not the stage's output in bf16: quantised or sorted rows, or rows still to be summed.
    """
    params, kind, block_m = instance.params, layer.kind, instance.params["block_m"]
    size, first, halves = layer.sorted_size(block_m), layer.stage == 1, kind.tokens == "bf16"
    blocks = -(-size // block_m)
    between = (blocks * block_m,) if params["sorted_rows"] else (layer.tokens, layer.topk)

    def tokens(rows: tuple[int, ...], width: int) -> Layout:
        return ((*rows, width), "bfloat16") if halves else ((*rows, int(width * kind.token_bytes)), "uint8")

    def scales(rows: int, width: int) -> Layout:
        return (rows, -(-width // 256) * 8), "uint8"

    buffers: dict[str, Layout] = {}
    if first and (halves or params["quantises"]):
        buffers["stored"] = tokens(between, layer.n)
        if not halves:
            buffers["stored_scales"] = scales(-(-blocks * block_m // 256) * 256, layer.n)
    else:
        if params.get("mode") == "reduce":
            buffers["stored"] = (layer.pairs, layer.n), "bfloat16"
        buffers["output"] = (*(between if first else (layer.tokens,)), layer.n), "bfloat16"
    rows = layer.matrices * layer.n
    buffers["tokens"] = tokens((layer.tokens,) if first else between, layer.k)
    buffers["weights"] = (layer.experts, rows, int(layer.k * kind.operand_bytes)), "uint8"
    if kind.weights == "int4":
        buffers["weight_scales"] = (layer.experts * rows, layer.k // 32), "bfloat16"
    else:
        buffers["weight_scales"] = scales(layer.experts * rows, layer.k)
    if not halves:
        buffers["token_scales"] = scales(-(-blocks * block_m // 32) * 32, layer.k)
    if kind.biased:
        buffers["biases"] = (layer.experts, rows), "float32"
    lists = {"ids": ((size,), "int32"), "experts": ((blocks,), "int32"), "count": ((2,), "int32")}
    return buffers | lists | ({} if first else {"routing_weights": ((size,), "float32")})


def _fused_moe() -> Any:
    """AITER's module, with stand-ins for the other back ends that it imports, which would start AITER's compiler."""
    aiter, flydsl, kernels = map(import_module, ("aiter", "aiter.ops.flydsl", "aiter.ops.flydsl.moe_kernels"))
    others = MagicMock(dtypes=import_module("aiter.utility.dtypes"))
    vars(aiter)["ops"] = SimpleNamespace(flydsl=flydsl)
    vars(flydsl).update({name: getattr(kernels, name) for name in ("flydsl_moe_stage1", "flydsl_moe_stage2")})
    with stubbed_imports(dict.fromkeys(_UNUSED, others)), patch.object(aiter, "__getattr__", partial(getattr, others)):
        return import_module("aiter.fused_moe")


def _handing_out(buffers: Sequence[Any]) -> Callable[..., Any]:
    """A `torch.empty` that gives these in turn, so that what AITER allocates for its results can be read."""
    empty, left = import_module("torch").empty, list(buffers)

    def allocate(*sizes: Any, **options: Any) -> Any:
        asked = empty(*sizes, **options)
        if not (asked.numel() and left):
            return asked
        if asked.nbytes != left[0].nbytes:
            raise ValueError(f"AITER allocates {asked.nbytes} bytes for a result, and not {left[0].nbytes}")
        return left.pop(0).view(-1).view(asked.dtype).view(asked.shape)

    return allocate
