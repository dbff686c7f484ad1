"""The API's one error, and its notices."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from engine.core.errors import UserError

log = logging.getLogger("workbench.api")

_KEYWORDS = {"-k": "split_k", "-i": "shapes", "--tile": "tiles", "--errRatio": "err_ratio", "--cu-num": "cu_num"}
_ALIKE = "gpu arch op dtype aiter ck tp ep top space budget instances only device session setup python gpus host sample"
_KEYWORDS |= {f"--{name}": name for name in _ALIKE.split()}
_FLAG = re.compile(rf"(?<![\w/.-])({'|'.join(_KEYWORDS)})(?![\w/=-])(?: ([A-Z]\w+|\w+[\d-][\w-]*|wide|list)\b)?")


class Error(Exception):
    """Bad input or set-up. If it ended a sweep, `results` has what was finished by then."""

    def __init__(self, message: str, results: pd.DataFrame | None = None) -> None:
        super().__init__(message)
        self.results = results


def in_keywords(message: str) -> str:
    """The message with the API's keywords in place of the command line's options, unless it quotes a command."""
    if "ck-workbench " in message or "`" in message:
        return message
    return _FLAG.sub(lambda found: f"{_KEYWORDS[found[1]]}={repr(found[2]) if found[2] else '…'}", message)


@contextmanager
def api_errors() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise Error(in_keywords(str(error))) from None
    except OSError as error:
        raise Error(str(error)) from error


def warn(*notices: str) -> None:
    for notice in notices:
        log.warning("%s", in_keywords(notice))
