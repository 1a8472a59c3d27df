"""A namespace with a fleet of resources, and a scripted Flink process that plays their JobManagers."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from benchmarks.fleet import fleet, for_each
from benchmarks.measure import expect
from benchmarks.watch import Watch
from tests.apache.addresses import REST_PORT, own_loopback
from tests.harness.client import Cluster
from tests.harness.product import ROOT


@dataclass(frozen=True)
class StandIn:
    ns: str
    names: list[str]
    watch: Watch
    address: str
    url: str
    process: subprocess.Popen[str]

    def order(self, order: str, names: list[str]) -> None:
        """`hang` or `heal` these JobManagers."""
        for name in names:
            print(order, self.ns, name, file=self.process.stdin, flush=True)
            expect(self.process.stdout.readline() == "ok\n", f"the scripted Flink did not {order} {name}")


@contextmanager
def stand_in(cluster: Cluster, ns: str, size: int) -> Iterator[StandIn]:
    cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns}})
    cluster.create(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "flink", "namespace": ns}}
    )
    manifests = fleet(ns, size)
    for_each(cluster.create, manifests)
    names = [manifest["metadata"]["name"] for manifest in manifests]
    address = own_loopback()
    command = [sys.executable, "-m", "tests.scripted", f"--kubeconfig={cluster.kubeconfig}"]
    command += [f"--namespace={ns}", f"--host={address}", f"--port={REST_PORT}", "--no-task-manager-pods"]
    with (
        subprocess.Popen(
            command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as flink,
        closing(Watch(cluster, ns)) as watch,
    ):
        try:
            url = flink.stdout.readline().strip()
            expect(url, "the scripted Flink did not start")
            watch.until(names, bool)
            yield StandIn(ns, names, watch, address, url, flink)
        finally:
            flink.kill()  # its tidy exit releases each pod, and the whole cluster is about to go
