"""`python -m tests.scripted`: the scripted Flink as a process, for benchmarks.

It prints the URL template, then obeys lines such as `hang NAMESPACE NAME` and `heal NAMESPACE NAME`
on its standard input. `starts` prints the number of job starts so far. It ends when its input does.
"""

import argparse
import signal
import sys

from tests.scripted.control import Scripted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kubeconfig", required=True)
    parser.add_argument("--namespace", help="default: all")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--no-task-manager-pods", dest="task_manager_pods", action="store_false")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with Scripted(**vars(parser.parse_args())) as flink:
        print(flink.url, flush=True)
        for line in sys.stdin:
            print(obey(flink, line.split()), flush=True)


def obey(flink: Scripted, words: list[str]) -> object:
    match words:
        case ["starts"]:
            return sum(len(site.starts) for site in list(flink.world.sites.values()))
        case [("hang" | "heal" | "kill") as order, namespace, name]:
            getattr(flink.of(name, namespace), order)()
            return "ok"
    return "unknown order"


if __name__ == "__main__":
    main()
