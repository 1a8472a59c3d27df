"""What a decision gives the driver, and the record of functions that makes a kind."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from desired.api.kinds import Json, Key
from desired.api.resource import Resource
from diffing.assessment import Impact
from reconciler.flink.traces import FaultKind

if TYPE_CHECKING:
    from reconciler.kube import Cache
    from reconciler.operate.context import Context

ObservedT = TypeVar("ObservedT")


@dataclass(frozen=True)
class Action:
    """Something to do once the status is written. Doing it twice must be harmless."""


@dataclass(frozen=True)
class Create(Action):
    obj: Json


@dataclass(frozen=True)
class Update(Action):
    """Sets our fields of an object that exists, and keeps those of others."""

    obj: Json


@dataclass(frozen=True)
class Patch(Action):
    """A list is a JSON patch and a dict a merge patch. Put the object's UID in it."""

    key: Key
    body: Json | list[Json]


@dataclass(frozen=True)
class Delete(Action):
    key: Key
    uid: str
    grace: int | None = None
    resource_version: str | None = None  # With it, an object that has changed since is left to the next pass.

    @classmethod
    def of(cls, obj: Json, grace: int | None = None) -> "Delete":
        return cls(Key.of(obj), obj["metadata"]["uid"], grace)

    @classmethod
    def if_unchanged(cls, obj: Json, grace: int | None = None) -> "Delete":
        return cls(Key.of(obj), obj["metadata"]["uid"], grace, obj["metadata"]["resourceVersion"])


@dataclass(frozen=True)
class Event:
    reason: str
    message: str
    warning: bool = False
    component: str = "Operator"


@dataclass(frozen=True)
class Step:
    status: Json | None = None  # None leaves it as it is.
    actions: tuple[Action, ...] = ()
    events: tuple[Event, ...] = ()
    requeue: float | None = None
    finalizer: bool | None = None  # Whether the resource needs ours. None leaves it as it is.
    impact: Impact | None = None  # It is set when this step is the first to see a change.


class ActionError(Exception):
    """An action cannot be done, for a reason that the user should read."""


@dataclass(frozen=True)
class ActionFailure:
    """The action that failed in the last pass, so that the next decision can report it or give it up."""

    action: Action
    message: str
    refused: bool = False  # The answer was no, and not just silence or a passing fault.
    kind: FaultKind = FaultKind.OTHER


async def _no_actions(context: "Context", resource: Resource, action: Action) -> None:
    raise TypeError(f"{resource.kind} has no action {action}")


def _maps_to_nothing(cache: "Cache", old: Json | None, new: Json | None) -> Iterable[Key]:
    return ()


@dataclass(frozen=True)
class Controller(Generic[ObservedT]):
    """`observe` only reads, and `decide` is pure. `act` does the kind's own actions.

    `map_event` names the resources that a changed object concerns.
    """

    observe: Callable[["Context", Resource], Awaitable[ObservedT]]
    decide: Callable[[Resource, ObservedT, float], Step]
    act: Callable[["Context", Resource, Action], Awaitable[None]] = _no_actions
    map_event: Callable[["Cache", Json | None, Json | None], Iterable[Key]] = _maps_to_nothing
