"""The flags with which `status` and `wait` choose among the resources."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from reconciler.cli.exits import CommandError
from reconciler.cli.flags import Command, flag
from reconciler.cli.names import NameType, ResourceName, unknown_name

if TYPE_CHECKING:
    from desired.api.selectors import Selector
    from reconciler.cli.overview import Row


@dataclass(frozen=True)
class ResourceFilter:
    names: tuple[ResourceName, ...] = ()
    selector: "Selector | None" = None
    kinds: tuple[str, ...] = ()
    source_id: str | None = None
    not_ready: bool = False

    def includes(self, row: "Row") -> bool:
        return (
            (not self.names or any(name.matches(row.key) for name in self.names))
            and (not self.selector or self.selector.matches(row.resource.labels))
            and (not self.kinds or row.key.kind in self.kinds)
            and (not self.source_id or row.source == self.source_id)
            and not (self.not_ready and row.health.ready)
        )

    def check_names(self, rows: list["Row"], namespace: str | None) -> None:
        keys = [row.key for row in rows]
        for name in self.names:
            if not any(map(name.matches, keys)):
                raise CommandError(unknown_name(name, namespace, keys))


def _parse_selector(ctx: click.Context, param: click.Parameter, text: str | None) -> "Selector | None":
    if not text:
        return None
    from desired.api.selectors import Selector

    try:
        return Selector(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


def selection_flags(command: Command) -> Command:
    for decorate in (
        flag(
            "-l",
            "--selector",
            metavar="LABELS",
            callback=_parse_selector,
            # The usual variable is the daemon's shard, and is set where one runs `status` in its pod.
            envvar="FLINK_RECONCILER_STATUS_SELECTOR",
            help="Only the resources with these labels.",
        ),
        flag("-A", "--all-namespaces", is_flag=True, help="Look in every namespace."),
        click.argument("names", nargs=-1, type=NameType(), metavar="[NAME]..."),
    ):
        command = decorate(command)
    return command
