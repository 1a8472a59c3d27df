"""Ask for the savepoints and checkpoints that a trigger nonce or a schedule calls for."""

from reconciler.operate.lifecycle.draft import Draft


def request_snapshots(draft: Draft) -> None:
    pass
