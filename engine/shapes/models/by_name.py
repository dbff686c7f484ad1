"""Joining and splitting a checkpoint's weights as servers do, going only by their names."""

from collections.abc import Iterator
from dataclasses import replace

from engine.shapes.models.config import Config
from engine.shapes.models.formula import whole
from engine.shapes.models.matrices import Matrix
from engine.shapes.models.parts import Linear, Parallel

_JOINED = {
    ("q_proj", "k_proj", "v_proj"): "qkv_proj",
    ("wq", "wk", "wv"): "qkv_proj",
    ("query", "key", "value"): "qkv_proj",
    ("gate_proj", "up_proj"): "gate_up_proj",
    ("w1", "w3"): "gate_up_proj",
    ("q_a_proj", "kv_a_proj_with_mqa"): "fused_qkv_a_proj",
}
_BY_OUTPUT = ("gate_up_proj", "up_proj", "fc1", "c_fc", "dense_h_to_4h", "q_proj", "q_b_proj", "kv_b_proj")
_BY_INPUT = ("o_proj", "out_proj", "wo", "down_proj", "w2", "fc2", "c_proj", "dense_4h_to_h")
_WHOLE = ("fused_qkv_a_proj", "kv_a_proj_with_mqa", "router")


class Names:
    """Makes layers of weights. `unsettled` gathers the names of those that no rule here has."""

    def __init__(self, config: Config, parallel: Parallel) -> None:
        self._config, self._parallel = config, parallel
        self.unsettled: dict[str, None] = {}

    def layers(self, matrices: dict[str, Matrix]) -> Iterator[Linear]:
        taken: set[str] = set()
        for module in matrices:
            if module not in taken:
                name, modules = _group(module, matrices)
                taken.update(modules)
                yield self._layer(name, modules, [matrices[each] for each in modules])

    def _layer(self, name: str, modules: tuple[str, ...], parts: list[Matrix]) -> Linear:
        parallel, (n, k) = self._parallel, (sum(each.n for each in parts), parts[0].k)
        title = "shared expert " * (".shared_expert" in modules[0].rpartition(".")[0]) + name
        layer = Linear(title, modules, n, k, plain=name in ("router", "lm_head"))
        if parts[0].kind.startswith("packed"):
            return replace(layer, n=0, k=0)
        if name in _WHOLE:
            return layer
        if name == "lm_head":
            return replace(layer, n=parallel.vocabulary("the vocabulary", n))
        if name in _BY_OUTPUT:
            return replace(layer, n=sum(parallel.split(f"the N of {name}", each.n) for each in parts))
        if name in _BY_INPUT:
            return replace(layer, k=parallel.split(f"the K of {name}", k))
        if name == "qkv_proj" and (own := self._heads_share(parts)):
            return replace(layer, n=own)
        self.unsettled[name] = None
        why = "its name does not settle how servers split it: give a log or a trace"
        return replace(layer, unsupported=why) if parallel.tp > 1 else layer

    def _heads_share(self, parts: list[Matrix]) -> int:
        """A GPU's N of the queries, keys and values; 0 if the config's heads do not fit the weights."""
        total = sum(each.n for each in parts)
        if self._parallel.tp == 1:
            return total
        heads = whole("num_attention_heads", self._config.get("num_attention_heads") or 0)
        kv_heads = whole("num_key_value_heads", self._config.get("num_key_value_heads") or heads)
        if not heads:
            return 0
        queries = parts[0].n if len(parts) == 3 else total * heads // (heads + 2 * kv_heads)
        if queries % heads or (total - queries) % kv_heads or (len(parts) == 3 and parts[1].n % kv_heads):
            return 0
        own, own_kv = (
            self._parallel.split("num_attention_heads", heads),
            self._parallel.copies("num_key_value_heads", kv_heads),
        )
        return queries // heads * own + (total - queries) // kv_heads * own_kv


def _group(module: str, matrices: dict[str, Matrix]) -> tuple[str, tuple[str, ...]]:
    """The name of the layer that has this module, and all its modules."""
    parent, dot, name = module.rpartition(".")
    for names, joined in _JOINED.items():
        modules = tuple(parent + dot + each for each in names)
        if name in names and all(each in matrices and matrices[each].k == matrices[module].k for each in modules):
            return joined, modules
    if name in ("gate", "router") and parent.endswith(("mlp", "moe", "ffn", "feed_forward")):
        return "router", (module,)
    if name in (*_BY_OUTPUT, *_BY_INPUT, *_WHOLE, "qkv_proj", "lm_head"):
        return name, (module,)
    return ".".join([word for word in module.split(".") if not word.isdigit()][-2:]), (module,)
