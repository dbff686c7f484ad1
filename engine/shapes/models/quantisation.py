"""Which format a config's `quantization_config` gives each module."""

import fnmatch
import re
from collections.abc import Iterable

from engine.shapes.models.config import Config, section
from engine.shapes.models.parts import Format
from engine.tables.cells import BadValue

_LEFT_ALONE = ("modules_to_not_convert", "ignored_layers", "ignore", "exclude", "exclude_modules")
_ROOTS = ("model.language_model.", "language_model.model.", "thinker.model.", "language_model.", "backbone.", "model.")
_ROOT = re.compile("|".join(map(re.escape, _ROOTS)))
_METHODS = {"fbgemm_fp8": "fp8", "mxfp8": "fp8-mx", "mxfp4": "bf16+fp4", "gpt_oss_mxfp4": "bf16+fp4"}
_MODELOPT = {"FP8": "fp8-tensor", "FP8_PER_CHANNEL_PER_TOKEN": "fp8", "MXFP8": "fp8-mx"}


def unrooted(module: str) -> str:
    """A module's name within its language model, such as layers.0.mlp."""
    return module[root.end() :] if (root := _ROOT.match(module)) else module


class Modules:
    """A list of modules: names, globs, or regular expressions after `re:`. A module is in it if its parent is."""

    def __init__(self, key: str, patterns: object) -> None:
        if not isinstance(patterns, list) or not all(isinstance(each, str) for each in patterns):
            raise BadValue(f"{key} must be a list of modules' names")
        self._names = {unrooted(each) for each in patterns}
        globs = [rf"(?:{fnmatch.translate(each)})" for each in patterns if "*" in each and not each.startswith("re:")]
        expressions = [f"(?:{each[3:]})" for each in patterns if each.startswith("re:")]
        try:
            self._pattern = re.compile("|".join(globs + expressions)) if globs or expressions else None
        except re.error as error:
            raise BadValue(f"{key} has a regular expression that is not valid: {error.msg}") from None

    def __contains__(self, module: str) -> bool:
        words = module.split(".")
        parents = [words[:end] for end in range(len(words), 0, -1)]
        if any(".".join(each[start:]) in self._names for each in parents for start in range(len(each))):
            return True
        names = (root + ".".join(each) for each in parents for root in ("", *_ROOTS))
        return self._pattern is not None and any(map(self._pattern.match, names))


class Quantisation:
    """A model's quantisation: the modules that it leaves alone, and the kind of the others."""

    def __init__(self, config: Config) -> None:
        scheme = section(config, "quantization_config")
        unnamed = "modelopt" if "quant_algo" in scheme else "an unnamed method"
        self.method = str(scheme.get("quant_method") or unnamed).lower() if scheme else ""
        self._alone = {key: Modules(key, scheme[key]) for key in _LEFT_ALONE if scheme.get(key)}
        self._rules: list[tuple[Modules, str]] = []  # the first that has a module decides
        self._linear = self._experts = self._read(scheme) if scheme else ""
        if self._linear == _METHODS.get(self.method) == "bf16+fp4":
            self._linear = ""
        if self.method == "fp8" and "quantized_layers" in scheme:  # its list of modules is of the second method
            self._linear = self._experts = "quantised by two methods, which only the checkpoint tells apart"
            self._alone.clear()
        elif self.method == "fp8" and (config.get("expert_dtype") == "fp4" or scheme.get("store_dtype") == "mxfp4"):
            self._experts = "fp8+fp4"

    def format(self, module: str) -> Format:
        if key := next((key for key, modules in self._alone.items() if module in modules), None):
            return Format(why=f"as {key} says")
        usual = self._experts if ".experts." in module else self._linear
        kind = next((kind for modules, kind in self._rules if module in modules), usual)
        return Format(kind, f"as {self.method} does not cover them here" if self.method and not kind else "")

    def _read(self, scheme: Config) -> str:
        """Take in the rules for named modules, and give the kind of the others."""
        if self.method == "fp8":
            return _kind("fp8", _blocks(scheme.get("weight_block_size")) or "tensor", "fp8")
        if self.method == "quark":
            for glob in (by_name := section(scheme, "layer_quant_config")):
                self._rules.append((Modules("layer_quant_config", [glob]), _quark(section(by_name, glob))))
            by_type = section(section(scheme, "layer_type_quant_config"), "Linear")
            return _quark(by_type or section(scheme, "global_quant_config"))
        if self.method.replace("_", "-") == "compressed-tensors":
            usual, groups = "", section(scheme, "config_groups")
            for group in (section(groups, name) for name in groups):
                self._rules.append((Modules("targets", group.get("targets")), kind := _compressed(group)))
                usual = kind if "Linear" in group["targets"] else usual
            return usual
        if self.method.startswith("modelopt"):
            kinds: dict[str, list[str]] = {}
            for name in (by_name := section(scheme, "quantized_layers")):
                kinds.setdefault(_modelopt(section(by_name, name)), []).append(name)
            self._rules += [(Modules("quantized_layers", names), kind) for kind, names in kinds.items()]
            return "" if by_name else _modelopt(scheme)
        return _METHODS.get(self.method, f"quantised by {self.method}")


def joint(formats: Iterable[Format]) -> Format:
    """The format of weights that a server joins into one."""
    first, *others = formats
    return first if all(each.kind == first.kind for each in others) else Format("of mixed formats")


def _blocks(shape: object) -> str:
    return "" if not shape else "block" if shape == [128, 128] else "mx" if shape == [1, 32] else f"blocks of {shape}"


def _kind(weights: str, scales: str, tokens: str) -> str:
    """The words for a format. `tokens` is empty if they are not quantised."""
    types = weights if tokens == weights else f"{tokens or 'bf16'}+{weights}"
    if scales == ("mx" if weights == "fp4" else "channel"):
        return types
    return f"{types}-{scales}" if scales in ("tensor", "block", "mx") else f"{types} in {scales}"


def _groups(size: object) -> str:
    return "mx" if size == 32 else f"groups of {size}"


def _compressed(group: Config) -> str:
    weights, tokens = section(group, "weights"), section(group, "input_activations")

    def type_of(tensor: Config) -> str:
        return f"{'fp' if tensor.get('type') == 'float' else 'int'}{tensor.get('num_bits', 8)}" if tensor else ""

    strategy = str(weights.get("strategy"))
    scales = _groups(weights.get("group_size")) if "group" in strategy else _blocks(weights.get("block_structure"))
    return _kind(type_of(weights), scales or strategy, type_of(tokens)) if weights else ""


def _modelopt(scheme: Config) -> str:
    algorithm = str(scheme.get("quant_algo"))
    return _MODELOPT.get(algorithm, f"in ModelOpt's {algorithm}")


def _quark(scheme: Config) -> str:
    if isinstance(scheme.get("weight"), list):
        return "quantised by Quark in two steps"
    weights, tokens = section(scheme, "weight"), section(scheme, "input_tensors")

    def type_of(tensor: Config) -> str:
        return str(tensor.get("dtype", "")).removesuffix("_e4m3")

    strategy = str(weights.get("qscheme")).removeprefix("per_")
    scales = _groups(weights.get("group_size")) if strategy == "group" else _blocks(weights.get("block_size"))
    return _kind(type_of(weights), scales or strategy, type_of(tokens)) if weights else ""
