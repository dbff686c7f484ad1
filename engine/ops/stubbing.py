"""Stand-ins for the modules that AITER's code imports while we run it."""

import sys
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

_ONE_AT_A_TIME = threading.RLock()  # the window reads AITER on several threads


@contextmanager
def stubbed_imports(modules: Mapping[str, Any]) -> Iterator[None]:
    """Within this context, importing one of these names gives its stub. Other threads' imports are left alone."""
    with _ONE_AT_A_TIME:
        real = {name: sys.modules[name] for name in modules if name in sys.modules}
        sys.modules.update(modules)
        try:
            yield
        finally:
            for name in modules:
                del sys.modules[name]
            sys.modules.update(real)


@contextmanager
def own_modules(packages: Collection[str], modules: dict[str, Any]) -> Iterator[None]:
    """Within this context, `modules` has all that is loaded of these packages, and keeps what is imported of them."""

    def take_out() -> dict[str, Any]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in packages}

    with _ONE_AT_A_TIME:
        real = take_out()
        sys.modules.update(modules)
        try:
            yield
        finally:
            modules.update(take_out())
            sys.modules.update(real)
