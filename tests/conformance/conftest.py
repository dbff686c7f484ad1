import pytest

from tests.conformance.agreement import COMPARED
from tests.conformance.harness import Aiter


def _running(tree, tmp_path_factory):
    aiter = Aiter(tree, tmp_path_factory.mktemp("aiter"))
    yield aiter
    aiter.close()


@pytest.fixture(scope="session")
def kit_aiter(tree, tmp_path_factory):
    yield from _running(tree, tmp_path_factory)


@pytest.fixture(scope="session")
def named_aiter(today, tmp_path_factory):
    """The tree that CK_WORKBENCH_TEST_AITER names."""
    yield from _running(today, tmp_path_factory)


@pytest.fixture(params=["kit", "named"])
def aiter(request):
    return request.getfixturevalue(f"{request.param}_aiter")


def pytest_terminal_summary(terminalreporter):
    for tree, count in COMPARED.items():  # only in a run with one process
        terminalreporter.write_line(f"{count:,} answers were compared with those of {tree}")
