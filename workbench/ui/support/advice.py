"""The engine's advice in the window's terms. Its messages name the command line's options, which the window has not."""

import re

FORCE = "Export anyway"  # the name of the control that stands for --force
_IN_THE_WINDOW = {
    "pass --force to take it": "tick the box that takes slower rows",
    "pass --force": f"tick “{FORCE}”",
    "allow estimates (--allow-estimates)": "tick “allow estimates”",
    "pass another --ck DIR": "choose another CK in the AITER menu",
    "pass --ck DIR": "choose a CK in the AITER menu",
    "pass --aiter DIR": "choose its folder in the AITER menu",
    " (--aiter DIR)": ", chosen in the AITER menu",
    "pass --op": "choose the op",
    "pass --gpu, such as --gpu MI300X or --gpu MI355X": "choose the GPU",
    "pass --gpu": "choose the GPU",
    "pass --dtype": "choose the dtype",
    "one with --gpu": "one as the GPU",
    "another with --python": "another in Device > Remote or container…",
    "pass --arch gfx1250": "choose a gfx1250 as the GPU",
    "an AMD card with --gpu": "an AMD card as the GPU",
    "use --device emulator": "choose Device > Emulator",
    "name it with --host": "name it in Device > Remote or container…",
    "only with --space wide": "only as a Wide search",
    "use --space list": "choose another Search",
    "leave out --gpus, or limit their number with --mp": "leave the GPUs field empty",
    "leave out --gpus": "leave the GPUs field empty",
    "a Python (--python)": "a Python",
    "with this -o and without --instances": "after an export to this folder",
    "with this -o": "after an export to this folder",
    ": name them with -o": ": export to their folder instead",
    "--over-shipped is for CSV tables": "Only CSV tables start from the shipped rows",
    "tune again to go on": "click Sweep to go on",
    "--compare is for": "Validating is for",
    "--compare uses": "Validating uses",
}
_ADVICE = re.compile("|".join(rf"{re.escape(words)}(?![\w-])" for words in _IN_THE_WINDOW) + r"| \(--op [\w-]+\)")


def for_window(message: str) -> str:
    return _ADVICE.sub(lambda found: _IN_THE_WINDOW.get(found[0], ""), message)
