"""CK Workbench from Python. Each function takes paths or DataFrames, and returns a DataFrame. See docs/api.md."""

from workbench.api.auditing import audit
from workbench.api.checking import check
from workbench.api.comparing import compare
from workbench.api.errors import Error
from workbench.api.ranking import rank
from workbench.api.results import read_session
from workbench.api.sweeping import sweep

__all__ = ["Error", "audit", "check", "compare", "rank", "read_session", "sweep"]
