"""`python -m reconciler` is the `flink-reconciler` command."""

from reconciler.cli import main

main(prog_name="flink-reconciler")
