"""What a change means: its class, its patch, its risks and its report. Pure."""

__all__: list[str] = []
