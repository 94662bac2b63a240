"""A real Ray cluster that touches loopback only. docs/ray.md explains each of the settings."""

import os
import secrets
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil

_SILENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
_QUICK_TO_MISS_A_NODE = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 200}


class LocalCluster:
    """Its nodes have one CPU each. The first is the head."""

    def __init__(self, cluster, home):
        self._cluster, self._home, self.nodes = cluster, home, []
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")

    @property
    def address(self):
        return self._cluster.address

    def add_node(self):
        with mock.patch.dict(os.environ, _SILENT, HOME=self._home, RAY_TMPDIR=self._home):
            node = self._cluster.add_node(
                node_ip_address="127.0.0.1",
                num_cpus=1,
                num_gpus=0,
                resources={"TPU": 0},
                object_store_memory=400_000_000,
                include_dashboard=False,
                include_log_monitor=False,
                no_monitor=True,
                _system_config={} if self.nodes else _QUICK_TO_MISS_A_NODE,
            )
        self.nodes.append(node)

    def lose_node(self):
        """The last one, as if it lost its power."""
        node = self.nodes.pop()
        workers = self.processes(node)
        self._cluster.remove_node(node, allow_graceful=False)
        kill(workers)

    def processes(self, *nodes):
        found = []
        for node in nodes or self.nodes:
            for _, started in node.live_processes():
                process = psutil.Process(started.pid)
                found += [process, *process.children(recursive=True)]
        return found

    def workers(self, title):
        """The processes that Ray has named so."""
        found = []
        for process in self.processes():
            with suppress(psutil.Error):
                if " ".join(process.cmdline()).startswith(f"ray::{title}"):
                    found.append(process)
        return found


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def local_cluster(nodes=2):
    from facebits_indexer.distributed.library import ray  # isort: skip
    from ray.cluster_utils import Cluster

    with (
        mock.patch.dict(os.environ, RAY_AUTH_TOKEN=secrets.token_hex()),
        # Not pytest's folder, whose path is too long for Ray's sockets.
        tempfile.TemporaryDirectory(dir="/tmp", prefix="ray", ignore_cleanup_errors=True) as home,
    ):
        cluster = LocalCluster(started := Cluster(), home)
        try:
            for _ in range(nodes):
                cluster.add_node()
            yield cluster
        finally:
            ray.shutdown()
            kill(cluster.processes())
            started.shutdown()
