"""The one way in which the sandbox fails."""


class SandboxError(Exception):
    """The sandbox cannot start. The message names the cause and the way out."""
