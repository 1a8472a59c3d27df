"""Whose object is whose: owner references, collisions, adoption and pruning. Pure."""

__all__: list[str] = []
