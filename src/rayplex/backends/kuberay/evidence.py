"""Gathers what Kubernetes knows of a cluster: its diagnosis, its Events and its containers' logs."""

import asyncio
from collections.abc import Iterator, Sequence

from rayplex.backends.contract import DIAGNOSIS
from rayplex.backends.kuberay import diagnosis, status
from rayplex.backends.kuberay.api import EVENTS, Api, Object
from rayplex.backends.kuberay.mirror import is_going
from rayplex.backends.kuberay.namespace import Namespace
from rayplex.core.errors import RayplexError

MOST_PODS, MOST_EVENTS = 20, 200
LOG_LINES, LOG_BYTES = 400, 32 * 2**10


async def gather(namespace: Namespace, owner: str) -> dict[str, str]:
    """In the form of `Backend.node_logs`."""
    mirrors, api = (namespace.services, namespace.jobs, namespace.clusters), namespace.api
    ours = [(mirror.kind.name, each) for mirror in mirrors for each in mirror.of(owner)]
    pods = sorted(namespace.pods.of(owner), key=_least_interesting)[:MOST_PODS]
    unseen = [kind for kind, each in ours if not each.get("status")]
    # What was kept while its nodes ran must not give way to a submitter, or to pods on their way out.
    has_nodes = any(status.NODE_TYPE_LABEL in each["metadata"]["labels"] and not is_going(each) for each in pods)
    if not (has_nodes or unseen or namespace.problems(owner)):
        return {}
    sentences = [
        *filter(None, [namespace.problem]),
        *(diagnosis.NO_OPERATOR.format(kind=kind, namespace=api.namespace) for kind in unseen),
        *(each.text for each in namespace.problems(owner, with_past=True)),
    ]
    found = {DIAGNOSIS: "\n".join(" ".join(each.split()) for each in sentences)}
    if not namespace.problem:
        names = {name: _log(api, *source) for pod in pods for name, source in _logs_of(pod)}
        events, *logs = await asyncio.gather(_events(api, [*(each for _, each in ours), *pods]), *names.values())
        found.update({"Kubernetes Events": events, **dict(zip(names, logs, strict=True))})
    return {name: text for name, text in found.items() if text}


def _least_interesting(pod: Object) -> tuple[bool, bool]:
    return status.group_of(pod) is not None, not diagnosis.problems(None, [pod])


def _logs_of(pod: Object) -> Iterator[tuple[str, tuple[str, str, bool]]]:
    name, reported = pod["metadata"]["name"], pod.get("status", {})
    unfinished = (each for each in reported.get("initContainerStatuses", ()) if not each["ready"])
    for each in (*unfinished, *reported.get("containerStatuses", ())):
        if "waiting" not in each["state"]:
            yield f"{name}/{each['name']}", (name, each["name"], False)
        if each.get("lastState"):
            yield f"{name}/{each['name']} (previous)", (name, each["name"], True)


async def _log(api: Api, pod: str, container: str, previous: bool) -> str:
    try:
        return await api.log(pod, container, LOG_LINES, LOG_BYTES, previous)
    except RayplexError as error:
        return f"The log cannot be read. {error}"


async def _events(api: Api, about: Sequence[Object]) -> str:
    try:
        lists = await asyncio.gather(
            *(api.list_all(EVENTS, fieldSelector=f"involvedObject.uid={each['metadata']['uid']}") for each in about)
        )
    except RayplexError as error:
        return f"They cannot be read. {error}"
    return "\n".join(sorted(_line(each) for events, _ in lists for each in events)[-MOST_EVENTS:])


def _line(event: Object) -> str:
    at = (event.get("lastTimestamp") or event.get("eventTime") or event["metadata"]["creationTimestamp"])[:19]
    about, count = event["involvedObject"], event.get("count") or event.get("series", {}).get("count", 1)
    what = f"{event.get('type')} {about['kind']}/{about['name']} {event.get('reason')}"
    return f"{at}Z {what}: {' '.join(event.get('message', '').split())}{f' ({count} times)' * (count > 1)}"
