"""Passes of the real probe and the real decision over a Simulation, with crashes and lost replies."""

from itertools import count

from desired.defaults import Defaults
from desired.record import Phase
from desired.status import record_of
from diffing.facts import running_side
from reconciler.flink import FlinkError
from reconciler.operate.conditions import Note
from reconciler.operate.findings import findings
from reconciler.operate.history import Entry, History
from reconciler.operate.lifecycle.actions import Clear, DropHa, Start
from reconciler.operate.lifecycle.calls import call_flink
from reconciler.operate.lifecycle.decide import decide
from reconciler.operate.lifecycle.observed import Host, Observed, Probe
from reconciler.operate.lifecycle.probe import probe, worth_asking
from reconciler.operate.step import Create
from reconciler.operate.world import Memory
from tests.model.simulation import Deployment, Rest

DEFAULTS = Defaults().resolve("ns", "v1_20")


def finish(coroutine):
    """Nothing here really waits, so no event loop is needed."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value
    raise AssertionError("the coroutine waited")


class Passes:
    def __init__(self, world, resource):
        self.world, self.resource = world, resource
        self._ids = count(1)
        self._snapshots = []

    def observe(self):
        world, resource = self.world, self.resource
        phase = record_of(resource).get("phase")
        host, trouble, flink = self._host(), None, Probe()
        if host is Host.ERROR:
            trouble = Note("ImagePullBackOff", "The image is missing")
        if host is Host.SILENT and worth_asking(resource):
            flink = finish(probe(Rest(world), resource, running_side(resource, DEFAULTS), Memory()))
        return Observed(
            fresh_id=f"{next(self._ids):032x}",
            defaults=DEFAULTS,
            problems=findings(resource, DEFAULTS)[0],
            host=Host.READY if flink.answered else host,
            trouble=trouble,
            flink=flink,
            ha=world.ha,
            snapshots=History(tuple(self._snapshots)),
            launched=bool(world.deployment) and world.deployment.launch == record_of(resource).get("launch"),
            vanished=phase == Phase.DEPLOYED and world.deployment is None,
            strays=world.deployment is None and bool(world.lingering),
            gone=world.deployment is None and not world.lingering,
        )

    def write(self, seen):
        step = decide(self.resource, seen, self.world.now)
        self.resource["status"] = step.status
        return step.actions

    def act(self, action):
        world = self.world
        match action:
            case Start():
                self._start()
            case Clear():
                world.delete_deployment()
            case DropHa(keep_metadata):
                assert world.run is None, "HA data was dropped under a live JobManager"
                world.ha_leadership = False
                world.ha_jobs = world.ha_jobs if keep_metadata else {}
            case Create(snapshot):
                self._snapshots.insert(0, Entry(snapshot))
            case _:
                try:
                    finish(call_flink(Rest(world), self.resource, action))
                except FlinkError:
                    return False
        return True

    def _host(self):
        deployment = self.world.deployment
        if deployment is None:
            return Host.MISSING
        if self.world.run is not None:
            return Host.SILENT
        return Host.ERROR if "missing" in deployment.side.spec["image"] else Host.DEPLOYING

    def _start(self):
        world, record = self.world, record_of(self.resource)
        if world.deployment and world.deployment.launch == record["launch"]:
            return
        assert world.deployment is None and world.run is None, "two copies"
        job_id, path = self.resource["status"]["jobStatus"]["jobId"], record.get("restore", {}).get("path")
        world.deployment = Deployment(record["launch"], running_side(self.resource, DEFAULTS), job_id, path)
