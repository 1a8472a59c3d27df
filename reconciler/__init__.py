"""The two loops, their clients and the command line."""

__all__: list[str] = []
