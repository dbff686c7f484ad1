"""The names of instances in a plot: their tiles, which tell a reader more than their ids do."""

import re
from collections.abc import Iterable

from engine.core.model import Instance
from engine.ops.base import Op


def tile_label(op: Op, instance: Instance) -> str:
    """As in 16×64×512, or 16×64×512 FlyDSL."""
    if backend := op.backends.get(instance.backend):
        return f"{_words(op, instance)[0]} {backend.title}"
    return instance.vendor or _words(op, instance)[0]


def tile_labels(op: Op, instances: Iterable[Instance]) -> dict[Instance, str]:
    """For instances shown together. Those that share a tile add the word that best tells them apart, such as `v3`."""
    sharing: dict[str, list[Instance]] = {}
    labels = {each: tile_label(op, each) for each in instances}
    for instance, tile in labels.items():
        if instance.backend in op.backends:  # a tile has dozens of these, which no one word tells apart
            labels[instance] = f"{_words(op, instance)[0]} {instance.label}"
        elif instance.kernel_id is not None:
            sharing.setdefault(tile, []).append(instance)
        elif not instance.vendor:
            labels[instance] = f"{tile} default"
    for tile, group in sharing.items():
        described = [_words(op, each)[1:] for each in group] if len(group) > 1 else []
        places = range(max(map(len, described), default=0))
        columns = [[words[at] if at < len(words) else "" for words in described] for at in places]
        telling = min(columns, key=lambda words: (-len(set(words)), len("".join(words))), default=[])
        if len(set(telling)) > 1:
            labels |= {
                each: f"{tile} {word.removesuffix('wave')}".rstrip() for each, word in zip(group, telling, strict=True)
            }
    return labels


def _words(op: Op, instance: Instance) -> list[str]:
    """The parts of its summary, which starts with the tile."""
    tile, *rest = re.split(",? ", op.summary(instance), maxsplit=1)
    return [tile, *(word for text in rest for word in re.split(", " if ", " in text else r"(?<!CK) ", text))]
