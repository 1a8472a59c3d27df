"""An image like the Dockerfile's, assembled without Docker: Python, the built wheel and what it needs."""

import hashlib
import re
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

from reconciler.sandbox.programs import cache_directory, programs
from tests.harness.node.flink_images import base_layer
from tests.harness.node.host import run
from tests.harness.node.images import Image, pack
from tests.harness.product import ROOT

_PIP = (sys.executable, "-m", "pip")


def daemon_image(scratch: Path) -> Image:
    """Its tag follows the wheel's content, so a node that outlives the test never runs an old one."""
    run(*_PIP, "wheel", "--no-deps", f"--wheel-dir={scratch}", ROOT)
    [wheel] = scratch.glob("*.whl")
    run(*_PIP, "install", "--no-deps", f"--target={scratch / 'root/opt/app'}", wheel)
    config = {
        "Entrypoint": ["/opt/python/bin/python3", "/opt/app/bin/flink-reconciler"],
        "Env": ["PYTHONPATH=/opt/app:/opt/libraries", "PATH=/usr/bin"],
        "User": re.findall(r"^USER (\S+)$", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[-1],
    }
    layers = [base_layer(), python_layer(), pack(scratch / "root", scratch / "app.tar")]
    return Image([f"flink-reconciler:{_digest(wheel.read_bytes())}"], layers, config)


def python_layer() -> Path:
    """The interpreter and the project's run-time dependencies, built once for each list of them."""
    python = f"python {sys.version_info.major}.{sys.version_info.minor}.*"
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    layer = cache_directory() / f"python-layer-{_digest(repr([python, *dependencies]).encode())}.tar"
    if not layer.exists():
        prefix = programs([python]).parent
        with tempfile.TemporaryDirectory(dir=layer.parent) as scratch:
            root = Path(scratch, "root")
            shutil.copytree(prefix, root / "opt/python", symlinks=True)
            run(*_PIP, "install", f"--target={root / 'opt/libraries'}", *dependencies)
            pack(root, layer)
    return layer


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
