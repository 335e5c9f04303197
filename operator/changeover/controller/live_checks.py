"""Answers a decision's questions, without changing an object: lookups, dry runs, helper logs and hooks."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from changeover.api import names
from changeover.api.causes import Cause
from changeover.api.names import Json
from changeover.cache.live_read import read_one
from changeover.cache.state import ClusterState
from changeover.controller.budgets import may_evict_all
from changeover.controller.refusals import refusal_in, with_failure_count
from changeover.kube.client import Api
from changeover.kube.concurrency import a_few_at_a_time
from changeover.kube.errors import ApiError, KubeError
from changeover.kube.exec import run_in_pod
from changeover.kube.kinds import RESOURCES
from changeover.kube.resources import LIMIT_RANGES, PODS, QUOTAS, Resource
from changeover.reconcile.identity.identity import all_claims, identity_of
from changeover.reconcile.model import Kind
from changeover.reconcile.model.objects import labels_of
from changeover.reconcile.model.questions import (
    Answer,
    DryRun,
    Lookup,
    MayEvict,
    MayEvictAll,
    Probe,
    Progress,
    Question,
    RunHook,
    Search,
    WhoMounts,
)
from changeover.reconcile.model.quota import Quotas

_LOG_SECONDS = 3
"""A node that is lost does not answer, and its cluster's other members must not wait for that."""


async def answer_all(api: Api, state: ClusterState, questions: Iterable[Question]) -> None:
    await a_few_at_a_time(answer(api, state, question) for question in questions)


async def answer(api: Api, state: ClusterState, question: Question) -> None:
    edition = state.edition
    result = await _ask(api, state, question)
    if result is None or not edition or edition != state.edition:
        return
    earlier = state.answers.get(question)
    if result.ok and earlier and not earlier.ok:
        state.forget_passed_hooks()
    state.answers[question] = with_failure_count(earlier, result)


async def _ask(api: Api, state: ClusterState, question: Question) -> Answer | None:
    namespace = state.namespace
    match question:
        case Lookup(kind, name):
            return Answer(not await read_one(api, state, kind, name), time.time())
        case Search(kind, selector, owners):
            async for item in api.items(RESOURCES[kind], namespace, selector):
                if owners & _uids_of(item):
                    state.store(kind, item)
            return Answer(True, time.time())
        case WhoMounts():
            return await _who_mounts(api, state, question)
        case Probe(_, kind, body):
            try:
                await api.create(RESOURCES[kind], namespace, body, dry_run=True)
            except ApiError as error:
                # A quota is asked after the guard, so the guard has let it through.
                if error.cause is not Cause.QUOTA_EXCEEDED:
                    refusal = await refusal_in(error, api, namespace, body["metadata"]["name"])
                    return replace(refusal, ok=error.cause is Cause.GUARD)
            return Answer(False, time.time())
        case DryRun(_, kind, body, read):
            try:
                admitted = await api.create(RESOURCES[kind], namespace, body, dry_run=True)
            except ApiError as error:
                scratch = body["metadata"]["name"]
                refusal = await refusal_in(error, api, namespace, scratch)
                text, quotas = refusal.text.replace(scratch, scratch.removesuffix("-dry-run")), None
                if error.cause is Cause.QUOTA_EXCEEDED and kind is Kind.POD:
                    limits = [
                        await _list_if_permitted(api, each, namespace) for each in (QUOTAS, LIMIT_RANGES)
                    ]
                    quotas = Quotas(text, body["spec"], *limits)
                return replace(refusal, text=text, quotas=quotas)
            if lost := _metadata_lost(body, admitted):
                # Without them the operator could not tell its own work, and would do it again for ever.
                text = f"admission removes or changes {', '.join(lost)}"
                return Answer(False, time.time(), text, cause=Cause.ADMISSION)
            read = read or partial(identity_of, templates=())
            return Answer(True, time.time(), admitted=read(admitted["spec"]) if kind is Kind.POD else None)
        case MayEvict(pod, uid):
            try:
                await api.evict(namespace, pod, uid, dry_run=True)
            except ApiError as error:
                if not error.cause.is_stale_view:
                    return await refusal_in(error, api, namespace, pod)
                await read_one(api, state, Kind.POD, pod)
                return None
            return Answer(True, time.time())
        case MayEvictAll():
            return await may_evict_all(api, namespace, question)
        case Progress(pod, _, container):
            query = {"container": container, "tailLines": "1", "limitBytes": "200"}
            try:
                async with asyncio.timeout(_LOG_SECONDS):
                    line = await api.send("get", PODS, namespace, pod, "log", query=query)
            except (KubeError, TimeoutError):
                return Answer(False, time.time())
            return Answer(True, time.time(), line.decode(errors="replace").strip())
        case RunHook():
            return await _run_hook(api, namespace, question)


async def _who_mounts(api: Api, state: ClusterState, question: WhoMounts) -> Answer:
    leaving = ""
    for kind in (Kind.STATEFULSET, Kind.DEPLOYMENT, Kind.POD):
        async for item in api.items(RESOURCES[kind], state.namespace):
            claims = all_claims(item["spec"].get("template", item)["spec"])
            has_ended = item.get("status", {}).get("phase") in ("Succeeded", "Failed")
            if question.claim in claims and not has_ended and not question.own & _uids_of(item):
                who = f"the {kind} {item['metadata']['name']}"
                is_left_behind = kind is Kind.POD and labels_of(item).get(names.CLUSTER) == state.name
                if "deletionTimestamp" not in item["metadata"] and not is_left_behind:
                    return Answer(True, time.time(), who)
                leaving = who
    return Answer(not leaving, time.time(), leaving)


def _uids_of(item: Json) -> set[str]:
    """Its own, and its owners'."""
    return {each["uid"] for each in (item["metadata"], *item["metadata"].get("ownerReferences", ()))}


async def _list_if_permitted(api: Api, resource: Resource, namespace: str) -> list[Json]:
    """A Role that was written for an earlier release lacks these, and must keep working."""
    try:
        return [item async for item in api.items(resource, namespace)]
    except ApiError as error:
        if error.cause is not Cause.NOT_PERMITTED:
            raise
        return []


def _metadata_lost(asked: Json, admitted: Json) -> list[str]:
    return [
        key
        for part in ("labels", "annotations")
        for key, value in asked["metadata"][part].items()
        if (key.startswith(f"{names.GROUP}/") or key == names.REVISION)
        and (admitted["metadata"].get(part) or {}).get(key) != value
    ]


async def _run_hook(api: Api, namespace: str, hook: RunHook) -> Answer:
    try:
        done = await run_in_pod(api, namespace, hook.pod, hook.container, hook.command, hook.timeout)
    except KubeError as error:
        return Answer(False, time.time(), str(error), cause=error.cause)
    ok = done.exit_code == 0 or (hook.hook == "isLeader" and done.exit_code == 1)
    return Answer(ok, time.time(), done.output, done.exit_code)
