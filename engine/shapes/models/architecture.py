"""A model's layers from its config, by the description of its architecture in assets/architectures.json."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from engine.core.paths import ASSETS
from engine.shapes.models.config import TOWERS, Config, half_type
from engine.shapes.models.formula import Formulas, names_in, whole
from engine.shapes.models.parts import Experts, Format, Linear, Model, Parallel
from engine.shapes.models.quantisation import Quantisation, joint
from engine.tables.cells import BadValue, quoted

_ELSEWHERE = "give the checkpoint's folder, a server's log or a profiler trace instead"
_MOST_LAYERS = 1000
_SAMPLE = 24  # layers, enough to meet every kind, for a config that does not count them
_FORMULAS = ("when", "n", "k", "batch", "bias", "hidden", "width", "count", "topk", "shared", "activation")


@cache
def _catalog() -> dict[str, Any]:
    return dict(json.loads((ASSETS / "architectures.json").read_text(encoding="utf-8")))


@cache
def architectures() -> dict[str, dict[str, Any]]:
    """The description of each `model_type`, with what it takes from the one that it is like."""
    found: dict[str, dict[str, Any]] = {}
    for own in _catalog()["architectures"]:
        base = found[own["like"]] if "like" in own else _catalog()["usual"]
        merged = base | own | {key: base[key] | own.get(key, {}) for key in ("let", "defaults", "modules")}
        found |= dict.fromkeys(own["model_types"], merged)
    return found


def describe(config: Config, parallel: Parallel) -> Model:
    """The model's layers. `BadValue` if its architecture, or a key that may change a size, is not known."""
    name = config.get("model_type")
    if not isinstance(name, str):
        raise BadValue(f'it names no model_type, such as "llama": add that, or {_ELSEWHERE}')
    if name not in architectures():
        raise BadValue(f"the architecture {quoted(name)} is not known here: {_ELSEWHERE}")
    reader = _Reader(architectures()[name], config, parallel)
    if unknown := reader.unknown_keys():
        listed = ", ".join(map(quoted, unknown[:5]))
        raise BadValue(f"{listed} may change the sizes of a {name} model in a way that is not known here: {_ELSEWHERE}")
    return reader.model()


class _Reader:
    def __init__(self, architecture: dict[str, Any], config: Config, parallel: Parallel) -> None:
        self._architecture, self._config = architecture, architecture["defaults"] | config
        self._quantisation = Quantisation(config)
        self._layer = 0
        self._known: dict[str, Any] = {}  # the values of `let`, for this layer
        functions = {"split": parallel.split, "copies": parallel.copies, "vocabulary": parallel.vocabulary}
        self._formulas = Formulas(architecture["let"], self._look_up, dict(functions))
        self._notices: dict[str, None] = {}

    def unknown_keys(self) -> list[str]:
        architecture, blocks = self._architecture, _catalog()["blocks"]
        formulas = [*architecture["blocks"].values(), *architecture["only"], "LAYER_LIST"]
        formulas += [
            part[key] for name in architecture["blocks"] for part in blocks[name] for key in part.keys() & _FORMULAS
        ]
        used = {name for formula in formulas for name in names_in(formula)}
        while (
            more := {name for key in used & architecture["let"].keys() for name in names_in(architecture["let"][key])}
            - used
        ):
            used |= more
        sized = re.compile(_catalog()["size_bearing"])
        harmless = re.compile("|".join([*_catalog()["harmless"], *architecture["harmless"]]))
        return [
            key
            for key, value in self._config.items()
            if value and key not in used and sized.search(key) and not harmless.search(key)
        ]

    def model(self) -> Model:
        given = self._config.get("num_hidden_layers")
        listed = self._formulas.value("LAYER_LIST")
        count = len(listed) if isinstance(listed, list | str) and listed else _SAMPLE
        if given is not None:
            count = whole("num_hidden_layers", given, least=1)
        if count > _MOST_LAYERS:
            raise BadValue(f"it has {count:,} layers, and at most {_MOST_LAYERS:,} can be read")
        counted = given is not None or bool(self._architecture.get("list_counts_layers") and listed)
        parts: list[Linear | Experts] = []
        for self._layer in range(count):
            self._known.clear()
            parts += self._parts(f"layers.{self._layer}.")
        if self._config.get("vocab_size"):
            head = self._formulas.size("vocabulary(vocab_size)"), self._formulas.size("hidden_size")
            parts.append(Linear("lm_head", ("lm_head",), *head, plain=True))
        return Model(parts, list(self._assumptions(counted)), list(self._notices), half_type(self._config), counted)

    def _assumptions(self, counted: bool) -> Iterator[str]:
        config = self._config
        if not self._quantisation.method:
            yield f"The config names no quantisation, so the weights are taken as {half_type(config)}."
        if not counted:
            yield "The config has no num_hidden_layers, so calls are not counted."
        if not config.get("vocab_size"):
            yield "Left out: lm_head, as the config has no vocab_size."
        if towers := [key for key in TOWERS if config.get(key)]:
            yield f"Left out: the layers of {' and '.join(towers)}. A log or a trace has their shapes."
        if any(value and re.search(r"^(num_nextn|num_mtp|mtp_num)", key) for key, value in config.items()):
            yield "Left out: the layers for multi-token prediction, which run only with speculative decoding."

    def _parts(self, prefix: str) -> Iterator[Linear | Experts]:
        value = self._formulas.value
        for condition in self._architecture["only"]:
            if not value(condition):
                raise BadValue(f"layer {self._layer} is not known here, as it fails `{condition}`: {_ELSEWHERE}")
        for block, condition in self._architecture["blocks"].items():
            for part in _catalog()["blocks"][block] if value(condition) else ():
                if not value(part.get("when", "True")):
                    continue
                if "notice" in part:
                    self._notices[part["notice"]] = None
                    continue
                modules = [
                    prefix + each.format_map(self._architecture["modules"]).lstrip(".") for each in part["modules"]
                ]
                yield self._experts(part, modules[0]) if "topk" in part else self._linear(part, tuple(modules))

    def _linear(self, part: dict[str, Any], modules: tuple[str, ...]) -> Linear:
        size, plain = self._formulas.size, part.get("plain", False)
        found = Format() if plain or not modules else joint(map(self._quantisation.format, modules))
        if len(modules) > 1 and found.kind:  # a list of modules left alone may have the server's name for them
            fused = self._quantisation.format(f"{modules[0].rpartition('.')[0]}.{part['name'].split()[-1]}")
            found = fused if fused.why.endswith("says") else found
        if part.get("narrow") and found.kind == "fp8-block":
            found = Format(why="as they are narrower than a block of scales")
        batch, bias = size(part["batch"]) if "batch" in part else 0, bool(self._formulas.value(part.get("bias", "0")))
        n, k = size(part["n"]), size(part["k"])
        return Linear(part["name"], modules, n, k, batch, bias, plain, found, part.get("unsupported", ""))

    def _experts(self, part: dict[str, Any], first: str) -> Experts:
        value, size = self._formulas.value, self._formulas.size
        return Experts(
            first.rpartition(".0.")[0],
            size(part["hidden"]),
            size(part["width"]),
            size(part["count"]),
            size(part["topk"]),
            activation=str(value(part["activation"])),
            shared=whole("the number of shared experts", value(part["shared"]) or 0),
            format=self._quantisation.format(first),
            **self._architecture["experts"],
        )

    def _look_up(self, name: str) -> Any:
        if name == "LAYER":
            return self._layer
        if not name.isupper():
            return self._config.get(name)
        if name not in self._known:
            self._known[name] = self._formulas.value(self._architecture["let"][name])
        return self._known[name]
