"""Runs flink-reconciler and its peers side by side. docs/benchmarks.md describes the method."""
