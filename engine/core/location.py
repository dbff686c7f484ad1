"""Where the workers run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Location:
    """Where workers run: on a host, in a container there, on the Ray cluster that it joins. Each is optional."""

    host: str = ""  # as ssh takes it
    container: str = ""
    ray: str = ""  # a cluster's address
    python: str = ""  # by default `python3` there

    def __str__(self) -> str:
        parts = (self.ray and f"Ray at {self.ray}", self.container and f"container {self.container}", self.host)
        return " on ".join(filter(None, parts)) or "this machine"


HERE = Location()
