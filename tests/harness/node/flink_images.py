"""Builds the node's images, once per change of their sources: `python -m tests.harness.node.flink_images`.

No registry is needed. The shell and the JDK are this machine's, and Apache's PyPI packages hold all of Flink.
"""

import fcntl
import hashlib
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from reconciler.sandbox.programs import cache_directory, programs
from tests.harness.node import host
from tests.harness.node.host import run
from tests.harness.node.images import Image, copy_from_host, linked_libraries, pack

RELEASES = {"1.20": "1.20.3", "2.2": "2.2.1"}
PAUSE_IMAGE = "docker.io/library/pause:local"

_SOURCES = Path(__file__).with_name("image")
_ENV = [
    "FLINK_HOME=/opt/flink",
    "JAVA_HOME=/opt/java",
    "PATH=/opt/flink/bin:/opt/java/bin:/usr/bin",
    "LANG=C.UTF-8",
]
_TOOLS = ("bash", "sh", "find", "flock", "grep", "hostname", "ps", "rev", "sed", "setpriv")
_ETC = {
    "passwd": "root:x:0:0::/:/bin/bash\nflink:x:9999:9999::/opt/flink:/bin/bash\n",
    "group": "root:x:0:\nflink:x:9999:\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    "hosts": "127.0.0.1 localhost\n",
}


def build() -> list[Image]:
    """Each Flink image also has the tag `VERSION-b`, so that a test can change `spec.image` alone."""
    _directory().mkdir(parents=True, exist_ok=True)
    with (_directory().parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        host.install_packages()
        with ThreadPoolExecutor() as pool:
            downloads = [pool.submit(_distribution, flink) for flink in RELEASES]
            _once(base_layer(), _fill_base)
            _once(_layer("java"), _fill_java)
            for download in downloads:
                download.result()
            list(
                pool.map(lambda flink: _once(_layer(flink), lambda root: _fill_flink(root, flink)), RELEASES)
            )
    config = {"Entrypoint": ["/docker-entrypoint.sh"], "WorkingDir": "/opt/flink", "Env": _ENV}
    return [
        Image([PAUSE_IMAGE], [base_layer()], {"Entrypoint": ["/bin/sleep", "infinity"]}),
        *(
            Image(
                [f"flink:{flink}", f"flink:{flink}-b"], [base_layer(), _layer("java"), _layer(flink)], config
            )
            for flink in RELEASES
        ),
    ]


def base_layer() -> Path:
    """A shell, coreutils, the C and C++ libraries, and the user `flink` (9999)."""
    return _layer("base")


def counting_jar(flink: str = "1.20") -> Path:
    return _directory() / f"counting-job-{flink}.jar"


def _directory() -> Path:
    sources = [Path(__file__), *sorted(_SOURCES.iterdir())]
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]
    return cache_directory() / "images" / digest


def _layer(name: str) -> Path:
    return _directory() / f"{name}.tar"


def _once(layer: Path, fill) -> None:
    if not layer.exists():
        print(f"Building the image layer {layer.stem}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=layer.parent) as scratch:
            root = Path(scratch, "root")
            root.mkdir()
            fill(root)
            pack(root, layer)


def _fill_base(root: Path) -> None:
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    for name in ("dev", "etc", "proc", "tmp"):
        (root / name).mkdir()
    (root / "tmp").chmod(0o1777)
    for name, content in _ETC.items():
        (root / "etc" / name).write_text(content)
    listing = run(
        "dpkg", "--listfiles", "coreutils", "libc6", "libc-bin", "libstdc++6", "zlib1g"
    ).splitlines()
    wanted = [Path(line) for line in listing if any(part in line for part in ("/bin/", "/lib/", "/lib64/"))]
    files = [path for path in wanted if path.is_file() and "gconv" not in path.parts]
    copy_from_host(root, [*files, *(Path(shutil.which(tool, path="/usr/bin:/bin")) for tool in _TOOLS)])


def _fill_java(root: Path) -> None:
    home = root / "opt/java"
    unused = shutil.ignore_patterns("jmods", "src.zip", "ct.sym", "man", "docs", "legal", "include", "*atk*")
    shutil.copytree(host.jdk(), home, ignore=unused, ignore_dangling_symlinks=True)
    needed = linked_libraries([host.jdk() / "bin/java", host.jdk() / "lib/server/libjvm.so"])
    copy_from_host(root, [library for library in needed if not library.is_relative_to(host.jdk())])
    (home / "bin/java").rename(home / "bin/java.real")
    _install_script("java", home / "bin")


def _distribution(flink: str) -> Path:
    """One package has the scripts and the other the jars."""
    release = RELEASES[flink]
    target = cache_directory() / "images" / f"flink-{release}"
    if not target.exists():
        print(f"Fetching Flink {release}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            pip = (sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--no-cache-dir")
            packages = (f"apache-flink=={release}", f"apache-flink-libraries=={release}")
            run(*pip, "--python-version=3.11", f"--target={scratch}", *packages)
            Path(scratch, "pyflink").rename(target)
    return target


def _fill_flink(root: Path, flink: str) -> None:
    home = root / "opt/flink"
    for name in ("bin", "conf", "lib", "plugins"):
        shutil.copytree(_distribution(flink) / name, home / name)
    for name in ("classes", "log", "opt", "usrlib"):
        (home / name).mkdir()
    for script in (home / "bin").iterdir():
        script.chmod(0o755)
    _install_script("docker-entrypoint.sh", root)
    _compile_job(home, root.with_name("job"), counting_jar(flink))
    shutil.copy(counting_jar(flink), home / "usrlib/counting-job.jar")
    _record_classes(home, root.with_name("system"))
    run("chown", "-R", "9999:9999", home)


def _compile_job(home: Path, classes: Path, jar: Path) -> None:
    tools = host.jdk() / "bin"
    source = _SOURCES / "CountingJob.java"
    run(tools / "javac", "--release", "11", "-proc:none", "-cp", home / "lib/*", "-d", classes, source)
    run(tools / "jar", "--create", "--file", jar, "--main-class", "CountingJob", "-C", classes, ".")


def _record_classes(home: Path, system: Path) -> None:
    """A class archive holds only for the paths it was made with, so Flink runs at its final path."""
    (system / "opt/flink").mkdir(parents=True)
    for layer in (base_layer(), _layer("java")):
        run("tar", "-C", system, "-xf", layer)
    _install_script("record-classes.sh", system)
    script = """
        ip link set lo up && hostname localhost && mount --bind "$1" "$2/opt/flink" &&
        mount --rbind /dev "$2/dev" && mount -t proc proc "$2/proc" &&
        root=$2 && shift 2 && exec chroot "$root" env -i --chdir=/opt/flink "$@" /record-classes.sh
    """
    isolated = ("unshare", "--net", "--mount", "--uts", "--pid", "--kill-child")
    run(*isolated, "sh", "-c", script, "sh", home, system, *_ENV)


def _install_script(name: str, directory: Path) -> None:
    Path(shutil.copy(_SOURCES / name, directory)).chmod(0o755)


if __name__ == "__main__":
    if reason := host.obstacle():
        sys.exit(reason)
    programs()
    host.node_programs()
    build()
