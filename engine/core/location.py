"""Where the workers run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Location:
    """The parts nest: on the host, in the container, that Python joins the Ray cluster. Any may be left out."""

    host: str = ""  # as ssh takes it
    container: str = ""
    ray: str = ""  # a cluster's address
    python: str = ""  # by default `python3` there

    def __str__(self) -> str:
        parts = (self.ray and f"Ray at {self.ray}", self.container and f"container {self.container}", self.host)
        return " on ".join(filter(None, parts)) or "this machine"


HERE = Location()
