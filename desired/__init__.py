"""Files to typed resources."""

__all__: list[str] = []
