"""A model's layers from its checkpoint, whose headers have the last word on every size and format.

A layer of a known architecture is joined and split as its description says, if the weights agree with that. The
other weights go by their names.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from engine.core.text import first_few
from engine.shapes.models.architecture import describe
from engine.shapes.models.by_name import Names
from engine.shapes.models.config import Config, half_type
from engine.shapes.models.formula import whole
from engine.shapes.models.headers import read_tensors
from engine.shapes.models.matrices import Matrix, read_matrices
from engine.shapes.models.parts import Experts, Format, Linear, Model, Parallel
from engine.shapes.models.quantisation import Quantisation, joint
from engine.tables.cells import BadValue

_EMBEDDING = re.compile(r"(^|[._])(embed|embeddings?|embed_tokens|embed_positions|wte|wpe|shared|attention_bias)$")
_TOWER = re.compile(r"(^|\.)(visual|(vision|audio|multi_modal|mm)_\w+|embed_(vision|audio)|talker|mtp)\.")
_LAYER = re.compile(r"layers\.(\d+)\.")
_EXPERT = re.compile(r"(.*\.experts)\.(?:0\.)?(\w+)")
_DOWN = ("down_proj", "w2")
_TOPK = ("num_experts_per_tok", "num_experts_per_token", "experts_per_token", "moe_topk", "moe_top_k", "top_k_experts")
_COUNT = ("n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts")
_LISTED = 8


def read_checkpoint(files: list[Path], config: Config, parallel: Parallel) -> Model:
    return _Checkpoint(files, config, parallel).model()


class _Checkpoint:
    def __init__(self, files: list[Path], config: Config, parallel: Parallel) -> None:
        self._config, self._parallel, self._quantisation = config, parallel, Quantisation(config)
        self._matrices, others = read_matrices(read_tensors(files))
        self._notices = [_left_out(others, "which are convolutions, or stored in a way not known here")] * bool(others)
        self._tie_head()
        if aside := [module for module in self._matrices if self._is_aside(module)]:
            roots = (re.sub(r"^(layers\.\d+|\w+)\..*", r"\1", module).replace("layers.", "layer ") for module in aside)
            self._notices.append(_left_out(roots, "which the language model's step does not run"))
        for module in [*aside, *filter(_EMBEDDING.search, self._matrices)]:
            self._matrices.pop(module, None)
        self._experts: dict[str, dict[str, Matrix]] = {}
        for match in filter(None, map(_EXPERT.fullmatch, list(self._matrices))):
            self._experts.setdefault(match[1], {})[match[2]] = self._matrices.pop(match[0])

    def model(self) -> Model:
        if not self._matrices:
            raise BadValue("the checkpoint has no linear layer's weight")
        parts, described = self._described()
        claimed = {module for part in parts for module in part.modules}
        names = Names(self._config, self._parallel)
        parts += names.layers({module: each for module, each in self._matrices.items() if module not in claimed})
        if names.unsettled and self._parallel.tp == 1:
            self._notices.append(f"Taken as stored, though a server may join some: {_listed(names.unsettled)}.")
        stored = {each.dtype for each in self._matrices.values()}
        half = "bf16" if "BF16" in stored else "f16" if "F16" in stored else half_type(self._config)
        if stored == {"F32"}:
            self._notices.append(f"The weights are f32, and are taken as {half}, since servers run them in 16 bits.")
        experts = [self._expert_layer(module, described.get(module)) for module in self._experts]
        return Model([*map(self._as_stored, parts), *experts], self._notices, half=half)

    def _tie_head(self) -> None:
        """The output head may have another name, or be the embedding."""
        matrices, tied = self._matrices, self._config.get("tie_word_embeddings")
        causal = any(word in str(self._config.get("architectures")) for word in ("CausalLM", "LMHead", "Generation"))
        if "lm_head" in matrices:
            return
        if own := next((each for each in ("head", "output", "embed_out") if each in matrices), None):
            matrices["lm_head"] = matrices.pop(own)
        elif tied or (tied is None and causal):
            for module in matrices.keys() & {"embed_tokens", "transformer.wte", "shared"}:
                matrices["lm_head"] = matrices[module]

    def _is_aside(self, module: str) -> bool:
        """Whether it is of a vision or audio tower, or of the layers for multi-token prediction after the last."""
        count, layer = self._config.get("num_hidden_layers"), _LAYER.match(module)
        return bool(_TOWER.search(module) or (layer and isinstance(count, int) and int(layer[1]) >= count))

    def _described(self) -> tuple[list[Linear], dict[str, Experts]]:
        """The architecture's layers that the weights bear out, and its experts."""
        try:
            entire, own = describe(self._config, Parallel()), describe(self._config, self._parallel)
        except BadValue:
            self._notices.append("No known architecture fits the config, so the weights go by their names.")
            return [], {}
        layers = [
            part
            for part, full in zip(own.parts, entire.parts, strict=True)
            if isinstance(part, Linear) and self._fits(full)
        ]
        self._notices += own.remarks
        return layers, {part.module: part for part in own.parts if isinstance(part, Experts)}

    def _fits(self, layer: Linear | Experts) -> bool:
        if isinstance(layer, Experts) or not all(module in self._matrices for module in layer.modules):
            return False
        found = [self._matrices[module] for module in layer.modules]
        if not found or found[0].kind.startswith("packed"):
            return True
        return sum(each.n for each in found) == layer.n * (layer.batch or 1) and {each.k for each in found} == {layer.k}

    def _as_stored(self, layer: Linear) -> Linear:
        formats = [self._format(module, self._matrices[module]) for module in layer.modules]
        found = joint(formats) if formats else layer.format
        bias = any(self._matrices[module].bias for module in layer.modules)
        return replace(layer, format=Format(found.kind) if layer.plain else found, bias=bias)

    def _format(self, module: str, matrix: Matrix) -> Format:
        """The header's format. Only the config can tell that the tokens are of another type, or what is packed."""
        if not matrix.kind:
            return Format(why="as the checkpoint stores them" if self._quantisation.method else "")
        told = self._quantisation.format(module).kind
        if matrix.kind.startswith("packed"):
            return Format(told if "int4" in told or told.startswith("quantised") else matrix.kind)
        return Format(told if told.endswith(f"+{matrix.kind}") else matrix.kind)

    def _expert_layer(self, module: str, described: Experts | None) -> Experts:
        own = self._experts[module]
        name = next((each for each in _DOWN if each in own), next(iter(own)))
        down, config = own[name], self._config
        found = self._format(f"{module}.0.{name}", down)
        packed = down.kind.startswith("packed")
        if described and (packed or down.n * down.k == described.hidden * described.width):
            return replace(described, count=down.stack or described.count, format=found)
        hidden, width = (down.k, down.n) if down.stack and down.k == config.get("hidden_size") else (down.n, down.k)
        count, topk = down.stack or self._given(_COUNT), self._given(_TOPK)
        activation = described.activation if described else config.get("hidden_act") or config.get("hidden_activation")
        gated = len(own) == 3 or "gate_up_proj" in own
        layer = Experts(module, hidden, width, count, topk, str(activation), gated, format=found)
        if packed or name not in _DOWN or not (count and topk and activation):
            why = "their sizes, top-k or activation are not settled: give a log or a trace"
            return replace(layer, hidden=0, width=0, unsupported=why)
        remark = "The experts' top-k and activation are the config's. A server may also fold in a shared expert."
        self._notices += [remark] * (remark not in self._notices)
        return replace(described, hidden=hidden, width=width, count=count, format=found) if described else layer

    def _given(self, keys: tuple[str, ...]) -> int:
        return next((whole(key, self._config[key]) for key in keys if self._config.get(key)), 0)


def _left_out(modules: Iterable[str], why: str) -> str:
    return f"Left out: {_listed(re.sub(r'[.][0-9]+(?=[.])', '.*', each) for each in modules)}, {why}."


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return first_few(distinct, _LISTED)
