"""`python -m benchmarks [ROW...]`: measures the rows, keeps the results and prints the whole table."""

import compileall
import sys
import time
from contextlib import nullcontext, redirect_stdout
from pathlib import Path

import click

from benchmarks import charts, commands, deploy, operators, preflight, table, upgrade
from benchmarks.autoscaling.fleet import autoscaled, plain_cluster
from benchmarks.measure import Sizes, machine
from benchmarks.tools import command_tools
from tests.harness.product import ROOT

# Each stage is a cluster, and the rows that share it. A row returns its lines and a note on its method.
STAGES = (
    (command_tools, (commands.plan, commands.apply, commands.create, commands.swap)),
    (command_tools, (commands.growth,)),
    (command_tools, (charts.helm,)),
    (nullcontext, (deploy.deploy,)),
    (operators.scripted_fleet, (operators.hang, operators.idle, operators.scrape, operators.features)),
    (plain_cluster, (autoscaled,)),
    (upgrade.real_pods, (upgrade.upgrade, preflight.preflight)),
    (nullcontext, (operators.scale,)),
)
ROWS = [row.__name__ for _, rows in STAGES for row in rows]
PACKAGES = ("reconciler", "desired", "diffing", "owners")
PAGE = ROOT / "docs/reference/benchmarks.md"


@click.command(context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.argument("rows", nargs=-1, type=click.Choice(ROWS))
@click.option("--resources", type=click.IntRange(5), default=1000, help="Size of the fleet.")
@click.option("--repeats", type=click.IntRange(1), default=3, help="Runs that each median is taken of.")
@click.option("--passes", type=click.IntRange(1), default=100, help="Idle passes over the whole fleet.")
@click.option(
    "--results",
    type=click.Path(dir_okay=False, path_type=Path),
    default="build/benchmarks.json",
    help="Keeps each row's last result, so that a run can be done in parts.",
)
@click.option("--show", is_flag=True, help="Measure nothing: print the results that were kept.")
@click.option("--write-docs", is_flag=True, help="Also put the table into docs/reference/benchmarks.md.")
def main(rows, resources, repeats, passes, results, show, write_docs):
    """Run flink-reconciler and its peers side by side: the given rows, or all of them."""
    chosen = () if show else rows or ROWS
    for package in PACKAGES:  # as pip does when it installs, which an editable install leaves out
        compileall.compile_dir(ROOT / package, quiet=1)
    failed = []
    for stage, its_rows in STAGES:
        if wanted := [row for row in its_rows if row.__name__ in chosen]:
            # The harness prints its daemons' logs, and stdout is for the table.
            with redirect_stdout(sys.stderr), stage(Sizes(resources, repeats, passes)) as setting:
                failed += [row for row in wanted if not _measure(row, setting, results)]
    text = table.markdown(table.load(results), ROWS)
    print(text)
    if write_docs:
        table.put_into(PAGE, text)
    sys.exit(1 if failed else 0)


def _measure(row, setting, path: Path) -> bool:
    name, began = row.__name__, time.monotonic()
    print(f"{name}: measuring", file=sys.stderr)
    results = table.load(path)
    results.pop(name, None)
    try:
        lines, method = row(setting)
        results[name] = table.Result(lines, machine(), method)
        print(f"{name}: done in {time.monotonic() - began:.0f} s", file=sys.stderr)
    except Exception as error:  # one row's failure must not cost the rest of a long run
        print(f"{name}: no result: {type(error).__name__}: {error}", file=sys.stderr)
    table.save(path, results)
    return name in results


if __name__ == "__main__":
    main()
