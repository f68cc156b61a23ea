"""A checked job as Aurora's client sent it: JobConfiguration and JobUpdateSettings."""

from __future__ import annotations

import json
import re
from typing import Any

from .checks import place_in
from .errors import ConfigError, blaming
from .schema import AURORA_EXECUTOR_NAME, MB
from .values import Value

Data = dict[str, Any]

_PORT = re.compile(r"\{\{thermos\.ports\[([^\]]+)\]\}\}")
_COLLISION_POLICIES = ("KILL_EXISTING", "CANCEL_NEW", "RUN_OVERLAP")
_SHORTEST_PULSE_SECS = 60


def _camel(data: Any) -> Any:
    if isinstance(data, list):
        return [_camel(item) for item in data]
    if not isinstance(data, dict):
        return data
    return {re.sub("_(.)", lambda m: m[1].upper(), key): _camel(item) for key, item in data.items()}


def _present(**fields: object) -> Data:
    return {name: value for name, value in fields.items() if value is not None}


def _constraint(name: str, text: str) -> Data:
    if not text.startswith("limit:"):
        values = list(dict.fromkeys(text.removeprefix("!").split(",")))
        return {"value": {"negated": text.startswith("!"), "values": values}}
    try:
        return {"limit": {"limit": int(text.removeprefix("limit:"))}}
    except ValueError:
        raise ConfigError(f"the limit on {name} is not a number; write it like limit:1") from None


def _ports(job: Data) -> list[str]:
    """Those to ask for: where each name in a process or in the port map leads."""
    portmap = job.get("announce", {}).get("portmap", {})
    ends = set()
    for name in [*_PORT.findall(json.dumps(job["task"], ensure_ascii=False)), *portmap]:
        trail = [name]
        while portmap.get(trail[-1], trail[-1]) != trail[-1]:
            trail.append(portmap[trail[-1]])
            if trail[-1] in trail[:-1]:
                raise ConfigError(f"the portmap leads from {' to '.join(trail)}; break the circle")
        ends.add(trail[-1])
    if any(map(str.isdecimal, portmap.values())) and "dedicated" not in job.get("constraints", {}):
        raise ConfigError("a fixed port needs dedicated hosts; add a dedicated constraint")
    return sorted(end for end in ends if not end.isdecimal())


def _container(given: Data) -> Data:
    inner = given.get("docker") or given.get("mesos") or given
    if "parameters" in inner:
        return {"docker": inner}
    mesos = _camel(inner)
    if "image" in mesos:
        mesos["image"] = {"docker" if "tag" in mesos["image"] else "appc": mesos["image"]}
    return {"mesos": mesos}


def _sla_policy(given: Data | None) -> Data | None:
    if given is None:
        return None
    kind = next((kind for kind in ("count", "percentage") if kind in given), "coordinator")
    return {f"{kind}SlaPolicy": _camel(given)}


def _executor(job: Data, container: Data) -> Data | None:
    if job["executor_config"]["name"] != AURORA_EXECUTOR_NAME:
        return dict(job["executor_config"])
    if not job["task"]["processes"]:
        if "docker" in container:
            return None
        raise ConfigError("the task has no processes; give some, or a Docker container")
    payload = {name: job[name] for name in job if name not in ("instances", "update_config")}
    health = job["health_check_config"]
    http = health["health_checker"].get("http", {})
    http.update({name: health.pop(name) for name in http if name in health})
    return {"name": AURORA_EXECUTOR_NAME, "data": json.dumps(payload)}


def job_configuration(filled: Value, user: str) -> Data:
    job = filled._data()
    job.setdefault("tier", "preferred" if job["production"] else "preemptible")
    job["production"] = job["tier"] == "preferred"
    key = {part: job[part] for part in ("role", "environment", "name")}
    size = job["task"]["resources"]
    container = _container(job.get("container", {}))
    with blaming(place_in(filled, "announce")):
        ports = _ports(job)
    with blaming(place_in(filled, "constraints")):
        constraints = [
            {"name": name, "constraint": _constraint(name, text)}
            for name, text in job.get("constraints", {}).items()
        ]
    policy = job["cron_collision_policy"].upper()
    if policy not in _COLLISION_POLICIES:
        message = f"expected one of KILL_EXISTING, CANCEL_NEW, not {policy!r}"
        raise ConfigError(message, place_in(filled, "cron_collision_policy"))
    labels = dict.fromkeys((each["key"], each["value"]) for each in job["metadata"])
    task = _present(
        job=key,
        owner={"user": user},
        isService=job["service"],
        priority=job["priority"],
        maxTaskFailures=job["max_task_failures"],
        production=job["production"],
        tier=job["tier"],
        resources=[
            {"numCpus": size["cpu"]},
            {"ramMb": size["ram"] // MB},
            {"diskMb": size["disk"] // MB},
            *([{"numGpus": size["gpu"]}] if size["gpu"] else []),
            *({"namedPort": name} for name in ports),
        ],
        constraints=constraints,
        taskLinks=job.get("task_links", {}),
        contactEmail=job.get("contact"),
        executorConfig=_executor(job, container),
        metadata=[{"key": key, "value": value} for key, value in labels],
        partitionPolicy=_camel(job.get("partition_policy")),
        slaPolicy=_sla_policy(job.get("sla_policy")),
        container=container,
    )
    return _present(
        key=key,
        owner={"user": user},
        cronSchedule=job.get("cron_schedule") or None,
        cronCollisionPolicy=policy,
        taskConfig=task,
        instanceCount=job["instances"],
    )


def _strategy(update: Data) -> Data:
    flat = {"batch_size": update["batch_size"]}
    if update["wait_for_batch_completion"]:
        flat["autopause_after_batch"] = False
    given = update.get("update_strategy", flat)
    pause = {"autopauseAfterBatch": given.get("autopause_after_batch")}
    if "batch_sizes" in given:
        return {"varBatchStrategy": {"groupSizes": given["batch_sizes"], **pause}}
    if "autopause_after_batch" in given:
        return {"batchStrategy": {"groupSize": given["batch_size"], **pause}}
    return {"queueStrategy": {"groupSize": given["batch_size"]}}


def update_settings(update: Data) -> Data:
    pulse = update.get("pulse_interval_secs")
    return _present(
        updateGroupSize=update["batch_size"],
        maxPerInstanceFailures=update["max_per_shard_failures"],
        maxFailedInstances=update["max_total_failures"],
        minWaitInInstanceRunningMs=update["watch_secs"] * 1000,
        rollbackOnFailure=update["rollback_on_failure"],
        waitForBatchCompletion=update["wait_for_batch_completion"],
        blockIfNoPulsesAfterMs=None if pulse is None else pulse * 1000,
        slaAware=update["sla_aware"],
        updateStrategy=_strategy(update),
    )


def update_remarks(update: Data) -> list[str]:
    """Aurora created such jobs, and objected only to updating them."""
    remarks = []
    is_flat = update["batch_size"] != 1 or update["wait_for_batch_completion"]
    if is_flat and "update_strategy" in update:
        remarks.append("batch_size and wait_for_batch_completion: update_strategy overrides them")
    if update.get("pulse_interval_secs", _SHORTEST_PULSE_SECS) < _SHORTEST_PULSE_SECS:
        remarks.append("the refusal of a pulse_interval_secs below 60: it is used as given")
    if "restart_threshold" in update:
        remarks.append("restart_threshold: an instance has update.deadline to start")
    return remarks
