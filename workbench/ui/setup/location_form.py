"""The machine, container or cluster that the workers run in."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from engine.core.commands import Options
from engine.core.location import HERE


class LocationForm(NamedTuple):
    """A location's fields as the user typed them. The folders are on that machine."""

    host: str = ""
    container: str = ""
    ray: str = ""
    python: str = ""
    aiter: str = ""
    ck: str = ""
    gpus: str = ""

    @classmethod
    def of(cls, options: Options) -> "LocationForm":
        folders = (str(path or "") for path in (options.aiter, options.ck))
        gpus = ",".join(map(str, options.gpus))
        return cls._make((options.host, options.container, options.ray, options.python, *folders, gpus))

    def onto(self, options: Options) -> Options:
        aiter, ck = (Path(folder) if folder else None for folder in (self.aiter, self.ck))
        gpus = tuple(int(word) for word in self.gpus.replace(",", " ").split() if word.isdecimal())
        options = replace(options, host=self.host, container=self.container, ray=self.ray, python=self.python)
        return replace(options, aiter=aiter, ck=ck, gpus=gpus)

    @property
    def name(self) -> str:
        """Empty for this machine."""
        location = replace(self.onto(Options()).location, python="")
        return "" if location == HERE else str(location)

    @property
    def has_workers(self) -> bool:
        return bool(self.name) or sys.platform == "linux"
