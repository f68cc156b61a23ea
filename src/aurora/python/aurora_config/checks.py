"""What Aurora's client demands of a job once its references are replaced."""

from __future__ import annotations

import graphlib
import re
from typing import Any

from .errors import ConfigError, Place, blaming
from .schema import MB
from .templates import REFERENCE, parse_path
from .values import Scalar, Value

#: These are known only once a task has a host.
_LATE = re.compile(r"\{\{(mesos\.(instance|hostname)|thermos\.(task_id|ports\[[^{}\]]+\]))\}\}")
_FIELDS_WITH_COMMANDS = ("task", "health_check_config")


def _check_text(text: str, may_be_late: bool) -> None:
    if re.search("[\ud800-\udfff]", text):
        raise ConfigError("text beyond ASCII needs a u before its quotes; write u'...'")
    for match in REFERENCE.finditer(text):
        path = parse_path(match[1])
        if path is None:
            raise ConfigError(
                f"{match[0]} is not a reference; write one like {{{{name}}}}, or part the braces"
            )
        if not _LATE.fullmatch(match[0]):
            name = match[1].lstrip(".")
            raise ConfigError(f"nothing binds {{{{{name}}}}}; use .bind() or --bind {name}=VALUE")
        if not may_be_late:
            raise ConfigError(f"{match[0]} is known only on the host; use it in a command")
    for match in REFERENCE.finditer(_LATE.sub("...", text)):
        if parse_path(match[1].replace("...", "0")):
            raise ConfigError(
                f"nothing binds {match[0]}, as a part of it is known only on the host"
            )


def _check_value(value: Value, may_be_late: bool) -> None:
    with blaming(value._place):
        if isinstance(value, Scalar):
            _check_text(str(value._data()), may_be_late)
        value._check()
        for part in value._parts():
            _check_value(part, may_be_late)


def place_in(value: Value, *path: str) -> Place | None:
    """Of the part at a path or, where that is a default, of the nearest one above it."""
    part = value._part(path[0]) if path else None
    return (None if part is None else place_in(part, *path[1:])) or value._place


def check_job(job: Any) -> None:
    with blaming(job._place):
        job._check()
        # The task first, as the job's name comes from it.
        for name in sorted(job._values, key=lambda name: name != "task"):
            _check_value(job._values[name], name in _FIELDS_WITH_COMMANDS)
    data = job._data()
    with blaming(place_in(job, "task", "resources")):
        _check_resources(data["task"].get("resources"))
    with blaming(place_in(job, "task", "processes")):
        _check_names(data["task"]["processes"])
    with blaming(place_in(job, "task", "constraints")):
        _check_order(data["task"])
    if data["update_config"]["max_total_failures"] >= max(data["instances"], 1):
        message = "max_total_failures lets every instance fail; make it less than instances"
        raise ConfigError(message, place_in(job, "update_config", "max_total_failures"))


def _check_resources(size: dict[str, float] | None) -> None:
    if size is None:
        raise ConfigError("the task has no resources; give Resources(cpu, ram, disk)")
    if size["cpu"] <= 0 or min(size["ram"], size["disk"]) < MB:
        raise ConfigError("cpu must be above 0, and ram and disk, which are bytes, at least 1*MB")


def _check_names(processes: list[dict[str, Any]]) -> None:
    for name in (process["name"] for process in processes):
        if not re.fullmatch(r"[^./\0][^/\0]*", name):
            raise ConfigError(f"{name!r} cannot name a process; use no / and no dot first")


def _check_order(task: dict[str, Any]) -> None:
    names = {process["name"] for process in task["processes"]}
    graph: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for chain in (constraint.get("order", []) for constraint in task["constraints"]):
        for name in chain:
            if name not in names:
                raise ConfigError(f"an order names {name}, which is no process of the task")
        for earlier, later in zip(chain, chain[1:]):
            graph.add(later, earlier)
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        raise ConfigError(f"{' comes before '.join(error.args[1])}; break the circle") from None
