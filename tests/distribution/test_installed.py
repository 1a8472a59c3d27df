"""Installed as a user installs it, away from the checkout and the development tools, the command works."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from reconciler.sandbox.programs import programs
from tests.harness.client import Cluster
from tests.harness.manifests import edited, session_cluster, write
from tests.harness.product import ROOT, Daemon, environment
from tests.harness.waiting import eventually

SOURCES = ("pyproject.toml", "README.md", ".gitignore", "reconciler", "desired", "diffing", "owners")


@pytest.fixture
def repository(tmp_path):
    """The working tree's sources as a commit, so that uncommitted edits are tested too."""
    copy = tmp_path / "repository"
    copy.mkdir()
    for source in (ROOT / name for name in SOURCES):
        (shutil.copytree if source.is_dir() else shutil.copy)(source, copy / source.name)
    git = ("git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.com")
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message", "Snapshot")
    return copy


def test_wheel_with_the_sandbox_extra_runs_the_main_job(repository, tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path / "dist", repository)
    (wheel,) = (tmp_path / "dist").iterdir()
    command = install(f"{wheel}[sandbox]", tmp_path)
    programs()

    with Daemon(
        (jobs(tmp_path), "--sandbox"), environment(tmp_path / "none"), tmp_path / "log", command
    ) as daemon:
        daemon.wait_ready()
        sandbox = Cluster(Path(re.search(r"kubeconfig: (.*)", daemon.log)[1]).parent)
        assert_creates_and_scales(sandbox, "default", tmp_path / "jobs")
        assert daemon.stop() == 0


def test_git_url_runs_the_main_job(repository, tmp_path, cluster, ns):
    command = install(f"git+{repository.as_uri()}", tmp_path)
    env = environment(cluster.kubeconfig_for(ns))

    with Daemon((jobs(tmp_path), "--watch-namespace", ns), env, tmp_path / "log", command) as daemon:
        daemon.wait_ready()
        assert_creates_and_scales(cluster, ns, tmp_path / "jobs")

    without_extra = subprocess.run(
        [command, "run", "jobs", "--sandbox"], cwd=tmp_path, env=env, capture_output=True
    )
    assert without_extra.returncode == 2
    assert b"needs the `sandbox` extra" in without_extra.stderr


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def install(requirement, directory):
    venv = directory / "venv"
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", "--no-compile", requirement)
    return venv / "bin/flink-reconciler"


def jobs(directory):
    (directory / "jobs").mkdir()
    return directory / "jobs"


def assert_creates_and_scales(cluster, ns, directory):
    def task_managers():
        return cluster.get("Deployment", ns, "session-taskmanager")["spec"]["replicas"]

    manifest = session_cluster(mode="standalone", taskManager={"replicas": 1})
    write(directory / "session.yaml", manifest)
    eventually(lambda: task_managers() == 1)
    write(directory / "session.yaml", edited(manifest, taskManager={"replicas": 2}))
    eventually(lambda: task_managers() == 2)
