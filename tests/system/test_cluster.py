"""A real Ray cluster of two nodes on loopback. Each node has a cache of its own."""

import subprocess
import sys
from dataclasses import replace

import pytest

from engine.core import events
from engine.core.paths import cache_dir
from tests.support import simulated
from tests.support.sweeps import (
    ALL_OK,
    EMULATED,
    OTHER,
    SIMULATED,
    SMALL,
    a_result,
    gpus_of,
    hung_worker,
    is_running,
    said,
    shapes,
    statuses_of,
    sweep_until,
    wait_for,
)

pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("cluster")]
_MEMORY = {"object_store_memory": 80 << 20, "memory": 8 << 30}


@pytest.fixture
def cluster(monkeypatch):
    """Gives a function that adds a node, with some variables of its own. The first is the head."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # which keeps it to loopback
    made = pytest.importorskip("ray.cluster_utils").Cluster()
    # With its dashboard and statistics off, Ray still starts this process, which asks for a cloud's metadata.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)

    def add(environment, **resources):
        head = {} if made.head_node else {"include_dashboard": False, "no_monitor": True}
        with monkeypatch.context() as patch:
            for name, value in environment.items():
                patch.setenv(name, str(value))
            return made.add_node(node_ip_address="127.0.0.1", **{"num_gpus": 0, **resources}, **head, **_MEMORY)

    made.add = add
    yield made
    made.shutdown()


def test_a_real_kernel_is_built_on_one_node_and_verified_on_both(cluster, tmp_path):
    (tmp_path / "kit").symlink_to(cache_dir() / "kit")
    cluster.add({}, num_cpus=1)
    cluster.add({"CK_WORKBENCH_CACHE": tmp_path}, num_cpus=0)
    problems = (SMALL, OTHER, *(SMALL.resized(N=136 + 8 * at) for at in range(1, 400)))  # outlasts a start
    engine, heard = sweep_until(problems, replace(EMULATED, instances=(78,), ray=cluster.address))
    assert heard[-1] == events.Finished(stopped=False), said(heard, events.Failed)
    assert statuses_of(engine.board) == {(78, "ok")}
    assert list(tmp_path.glob("builds/*/library.so"))
    assert not list(tmp_path.glob("builds/*/host.o"))


def test_a_sweep_finishes_after_losing_a_node(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("CK_WORKBENCH_CACHE", str(simulated.environment(tmp_path / "hub", [])["CK_WORKBENCH_CACHE"]))
    nodes = []
    for number, build_s in enumerate((2, 3600)):  # so that only Ray's retry can end the second node's build
        environment = simulated.environment(tmp_path / str(number), ["MI300X"] * 2, 0.3, build_s=build_s)
        nodes.append(cluster.add({**environment, "CUDA_VISIBLE_DEVICES": number}, num_cpus=1, num_gpus=1))
    engine, heard = sweep_until(
        shapes(30),
        replace(SIMULATED, ray=cluster.address),
        lambda event: a_result(event) and event.results[0].gpu == "1" and (tmp_path / "1/building").exists(),
        lambda _: cluster.remove_node(nodes[1], allow_graceful=False),
    )
    assert heard[-1] == events.Finished(stopped=False), said(heard, events.Failed)
    assert "A node of the cluster was lost" in said(heard)
    assert statuses_of(engine.board) == ALL_OK
    assert not any(engine.board.row(problem).blocker for problem in shapes(30))
    assert all(len(gpus) == 1 for gpus in gpus_of(engine.board))


def test_a_crash_costs_one_candidate_and_no_worker_outlives_the_application(cluster, tmp_path, monkeypatch):
    environment = simulated.environment(tmp_path, ["MI300X"], crashes=[2], spins=[4])
    monkeypatch.setenv("CK_WORKBENCH_CACHE", str(tmp_path))
    cluster.add(environment, num_cpus=1, num_gpus=1)
    engine, heard = sweep_until(shapes(1), replace(SIMULATED, ray=cluster.address))
    assert statuses_of(engine.board) == {(1, "ok"), (2, "crashed"), (3, "ok")}
    assert not said(heard)
    with subprocess.Popen(
        [sys.executable, "-m", "workbench", "sweep", "--instances=4", "--ray", cluster.address]
    ) as run:
        worker = hung_worker(tmp_path)
        run.kill()
    wait_for(lambda: not is_running(worker), 60)
