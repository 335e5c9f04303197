"""Reads a list of objects without their managedFields, which are half of its bytes."""

from typing import Any, TypedDict

import msgspec

from changeover.api.names import Json


class _Metadata(TypedDict, total=False):
    name: Any
    namespace: Any
    uid: Any
    resourceVersion: Any
    generation: Any
    creationTimestamp: Any
    deletionTimestamp: Any
    labels: Any
    annotations: Any
    ownerReferences: Any
    finalizers: Any


class _Object(TypedDict, total=False):
    metadata: _Metadata
    spec: Any
    status: Any
    data: Any
    revision: Any


class _List(TypedDict, total=False):
    metadata: Any
    items: list[_Object] | None


_LEAN = msgspec.json.Decoder(_List)


def read_list(data: bytes, *, lean: bool) -> Json:
    """A `lean` list has only the fields that are named above."""
    page: Json = dict(_LEAN.decode(data)) if lean else msgspec.json.decode(data)
    page["items"] = page.get("items") or []
    return page
