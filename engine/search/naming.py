"""The instances that `--instances` names."""

from collections.abc import Sequence

from engine.core.errors import UserError
from engine.core.model import Instance


def named_instances(instances: Sequence[Instance], names: Sequence[int | str]) -> tuple[Instance, ...]:
    """By their labels, as each back end has ids of its own. A bare id does too, where no label is the same."""
    numbered = [instance for instance in instances if instance.kernel_id is not None]
    known = {str(each.kernel_id): each for each in numbered} | {each.label: each for each in numbered}
    if unknown := [name for name in names if str(name) not in known]:
        labels: dict[str, list[str]] = {}
        for each in sorted(numbered, key=lambda each: each.kernel_id or 0):
            labels.setdefault(each.backend, []).append(each.label)
        ranges = ", and ".join(f"from {some[0]} to {some[-1]}" for some in labels.values())
        raise UserError(f"unknown instance {unknown[0]}: the ids run {ranges}")
    return tuple(known[str(name)] for name in names)
