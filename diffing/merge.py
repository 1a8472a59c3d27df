"""The three-way merge: what git declares is set, what it used to declare is removed, the rest is left.

A live value that means what git's means keeps its spelling, even beside a real edit: Apache's operator
would restart the job for a new spelling. A list is one field, as it is to `kubectl apply`.
"""

from typing import Any

from desired.kinds import Json
from desired.settings import KeyPath, entries, flatten
from diffing.normal import BLOCKS, CONFIG, Normaliser, local
from diffing.operations import same
from diffing.text import Path


def merge(live: Any, declared: Any, owned: Any, path: Path, normaliser: Normaliser) -> Any:
    """The new value at `path`, None if absent. `owned` is the record's tree there, None if git never said."""
    if same(live, declared) or (declared is None and owned is None):
        return live
    owned = owned if isinstance(owned, dict) else {}
    if path[0] == "spec" and local(path) == (CONFIG,):
        return _config(_object(live), _object(declared), owned, path, normaliser) or (live and None)
    if isinstance(declared, dict) or (declared is None and _is_shared(live, path)):
        return _fields(live, declared, owned, path, normaliser)
    if path[0] == "spec" and normaliser.normal(live, path) == normaliser.normal(declared, path):
        return live
    return declared


def still_owned(result: Any, declared: Json, owned: Any, normaliser: Normaliser) -> Json:
    """The fields of the result that git declares, or that it left behind as a harmless default."""
    owned = _object(owned)
    fields: Json = {}
    for key, value in _object(result).items():
        if key not in declared and key not in owned:
            continue
        if key == CONFIG:
            ours = {normaliser.config_key(k) for k in (*declared.get(key, ()), *_object(owned.get(key)))}
            fields[key] = {flat: {} for flat in flatten(value) if normaliser.config_key(flat) in ours}
        else:
            fields[key] = still_owned(value, declared.get(key, {}), owned.get(key), normaliser)
    return fields


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _is_shared(live: Any, path: Path) -> bool:
    """Whether others' fields stay when git drops the object around them. Half a job would be no job."""
    return isinstance(live, dict) and not (path[0] == "spec" and local(path) in BLOCKS)


def _fields(live: Any, declared: Json | None, owned: Json, path: Path, normaliser: Normaliser) -> Any:
    result, wanted = dict(_object(live)), declared or {}
    for key in (*wanted, *(key for key in owned if key not in wanted)):
        value = merge(result.get(key), wanted.get(key), owned.get(key), (*path, key), normaliser)
        if value is not None:
            result[key] = value
        elif result.get(key) is not None:
            del result[key]
    if result:
        return result
    if path[0] == "spec" and (path == ("spec",) or normaliser.normal({}, path) is not None):
        return None if declared is None else {}
    return live if live == {} else None


def _config(live: Json, declared: Json, owned: Json, path: Path, normaliser: Normaliser) -> Json:
    """Key by key, whichever way either side nests or names it."""
    have, want = (normaliser.normal(config, path) or {} for config in (live, declared))
    ours = {normaliser.config_key(flat) for flat in (*flatten(declared), *owned)}
    stale = {key for key in ours if have.get(key) != want.get(key)}
    if not stale:
        return live

    def is_stale(keys: KeyPath) -> bool:
        return normaliser.config_key(".".join(keys)) in stale

    kept = [entry for entry in _raw_entries(live) if not is_stale(entry[0])]
    wanted = kept + [entry for entry in _raw_entries(declared) if is_stale(entry[0])]
    if _clash([keys for keys, _ in wanted]):
        return {".".join(keys): value for keys, value in wanted}
    result: Json = {key: value for key, value in live.items() if value in (None, [], {})}
    for keys, value in wanted:
        parent = result
        for key in keys[:-1]:
            parent[key] = parent.get(key) or {}
            parent = parent[key]
        parent[keys[-1]] = value
    return result


def _raw_entries(config: Json) -> list[tuple[KeyPath, Any]]:
    found = []
    for keys, _ in entries(config):
        value: Any = config
        for key in keys:
            value = value[key]
        found.append((keys, value))
    return found


def _clash(paths: list[KeyPath]) -> bool:
    """Whether one key would have to hold both a value and nested keys."""
    parents = {keys[:length] for keys in paths for length in range(1, len(keys))}
    return not parents.isdisjoint(paths)
