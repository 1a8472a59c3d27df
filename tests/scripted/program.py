"""What a JobManager is told to run, read from its configuration file and its container's arguments."""

import re
import secrets
from dataclasses import dataclass
from hashlib import sha256
from itertools import pairwise, takewhile
from typing import Any

import yaml

Config = dict[str, str]

ARGS = "$internal.application.program-args"

_FLAGS = {"Throwing": "--fail-in-main", "Batch": "--limit", "Restarting": "--fail-after"}
_ALIASES = {
    "execution.savepoint.path": "execution.state-recovery.path",
    "state.checkpoints.dir": "execution.checkpointing.dir",
    "state.savepoints.dir": "execution.checkpointing.savepoint-dir",
    "state.checkpoints.num-retained": "execution.checkpointing.num-retained",
    "high-availability": "high-availability.type",
}
_UNITS = {"": 0.001, "ms": 0.001, "mil": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hou": 3600}


@dataclass(frozen=True)
class Program:
    """A job graph: HA stores it whole, so a recovered job comes back with its old settings."""

    job_id: str
    entry_class: str
    config: Config

    @property
    def name(self) -> str:
        return self.config.get("pipeline.name", "counting-job")

    @property
    def restore_path(self) -> str | None:
        return self.config.get("execution.state-recovery.path")

    @property
    def parallelism(self) -> int:
        return int(self.config.get("parallelism.default", "1"))

    @property
    def overrides(self) -> dict[str, int]:
        text = self.config.get("pipeline.jobvertex-parallelism-overrides", "")
        return {vertex: int(n) for vertex, n in re.findall(r"(\w+)['\"]?\s*:\s*['\"]?(\d+)", text)}

    @property
    def interval(self) -> float | None:
        return seconds(self.config, "execution.checkpointing.interval")

    def does(self, word: str) -> bool:
        """Whether the entry class has this word, or the job has the real counting job's flag for it."""
        flag = _FLAGS.get(word)
        return word in self.entry_class or bool(flag and flag in self.config.get(ARGS, ""))


def seconds(config: Config, key: str) -> float | None:
    found = re.fullmatch(r"(\d+)\s*([a-z]*)", config.get(key, ""))
    return int(found[1]) * _UNITS.get(found[2][:3], 86400) if found else None


def canonical(config: Config) -> Config:
    return {_ALIASES.get(key, key): value for key, value in config.items()}


def read_config(files: dict[str, str], release: str) -> Config:
    """Flink 1.x prefers flink-conf.yaml, which is not YAML; 2.x ignores it."""
    if "flink-conf.yaml" in files and release.startswith("1."):
        lines = (line.partition("#")[0].partition(": ") for line in files["flink-conf.yaml"].splitlines())
        return canonical({key.strip(): value.strip() for key, found, value in lines if found})
    return canonical(_flat(yaml.load(files.get("config.yaml", "{}"), yaml.CBaseLoader)))


def _flat(tree: dict[str, Any], prefix: str = "") -> Config:
    flat: Config = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = ";".join(map(str, value)) if isinstance(value, list) else value
    return flat


def release_of(image: str, files: dict[str, str]) -> str:
    """The Flink release: the image's tag if it names one, else what the configuration file suggests."""
    if found := re.search(r":v?([12]\.\d+)(\.\d+)?", image):
        return found[1] + (found[2] or ".0")
    return "1.20.0" if "flink-conf.yaml" in files else "2.2.0"


def has_ha(config: Config) -> bool:
    return "kubernetes" in config.get("high-availability.type", "").lower()


def application(config: Config, words: list[str]) -> Program | None:
    """The job of an application cluster or mini cluster; None for a session cluster."""
    if not re.search(r"standalone-job|kubernetes-application|minicluster\.sh", " ".join(words)):
        return None
    flags = dict(pairwise(takewhile(lambda word: word != "--", words)))
    if "--fromSavepoint" in flags:
        config = config | {"execution.state-recovery.path": flags["--fromSavepoint"]}
    if "--" in words:
        config = config | {ARGS: ";".join(words[words.index("--") + 1 :])}
    fixed = sha256(config.get("high-availability.cluster-id", "").encode()).hexdigest()[:32]
    job_id = flags.get("--job-id") or config.get("$internal.pipeline.job-id")
    entry_class = flags.get("--job-classname") or config.get("$internal.application.main", "")
    return Program(job_id or (fixed if has_ha(config) else secrets.token_hex(16)), entry_class, config)
