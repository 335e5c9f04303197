"""Faults of a spec that validation cannot see, because they show only beside the operator or the pods."""

from collections.abc import Iterable, Iterator

from pydantic.alias_generators import to_camel

from changeover.api.names import Json
from changeover.reconcile.identity.identity import containers_of
from changeover.reconcile.model.cluster import Desired
from changeover.reconcile.model.pod import Pod


def account_problems(namespace: str, pod_spec: Json, operators: tuple[str, str] | None) -> Iterator[str]:
    account = pod_spec.get("serviceAccountName") or pod_spec.get("serviceAccount") or "default"
    if (namespace, account) == operators:
        # Otherwise whoever edits a cluster would gain the operator's rights in every namespace.
        yield "spec.template.spec.serviceAccountName: is the operator's own; use another"


def hook_problems(desired: Desired, pods: Iterable[Pod]) -> Iterator[str]:
    """Only a pod shows the containers that admission adds, and a hook may run in one of those."""
    hooks = vars(desired.spec.replacement.hooks)
    named = {name: hook.container for name, hook in hooks.items() if hook and hook.container}
    if named and (known := {name for pod in pods if not pod.task for name in pod.containers}):
        known.update(container["name"] for container in containers_of(desired.template["spec"]))
        for name, container in named.items():
            if container not in known:
                yield (
                    f"spec.replacement.hooks.{to_camel(name)}.container: there is no container "
                    f"{container}; use one of {', '.join(sorted(known))}"
                )
