"""What a listener receives, and what a listener is."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol


@dataclass(frozen=True, slots=True)
class Record:
    """One event or status transition. Its text is on one line and holds no secret."""

    time: datetime
    type: Literal["Event", "Status"]
    severity: Literal["Info", "Warning", "Error"]
    reason: str  # For a status, the new state.
    message: str
    component: str
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str
    generation: int
    revision: str | None
    recurred: bool  # Known to have happened anew, and not just to be still true after a restart.


class Listener(Protocol):
    def __call__(self, record: Record, /) -> object: ...
