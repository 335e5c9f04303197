"""The file identity of a pod: who it runs as, and which group the kubelet gives its volumes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from changeover.api.names import Json
from changeover.api.template import digest


@dataclass(frozen=True, slots=True)
class ContainerIdentity:
    """A container's effective IDs. None is the image's own: unknown, unless `from_image` names it."""

    name: str
    user: int | None = None
    group: int | None = None
    writes: tuple[str, ...] = ()
    """The claim templates that it mounts writable."""
    reads: tuple[str, ...] = ()
    """The claim templates that it mounts read-only."""
    from_image: tuple[str, ...] = ()
    """Which of "user" and "group" are known to be the image's. Root's stay None, because such an image's
    entrypoint may drop to any user, and so its files may be anyone's."""

    def mounts(self, claim: str) -> bool:
        return claim in self.writes or claim in self.reads

    def starts_as(self, attribute: str) -> int | None:
        """The "user" or the "group" of its first process, if that is known."""
        value: int | None = getattr(self, attribute)
        return 0 if value is None and attribute in self.from_image else value

    def comparable_to(self, *others: "ContainerIdentity") -> "ContainerIdentity":
        """Without the image's IDs that are not known of the others' images: not knowing is no change."""
        untried = [other for other in others if other.user is None or other.from_image]
        unknown = [each for each in self.from_image if any(c.starts_as(each) is None for c in untried)]
        return replace(
            self,
            user=None if "user" in unknown else self.user,
            group=None if "group" in unknown else self.group,
            from_image=tuple(each for each in self.from_image if each not in unknown),
        )


@dataclass(frozen=True, slots=True)
class Identity:
    fs_group: int | None = None
    policy: str = "Always"
    containers: tuple[ContainerIdentity, ...] = ()

    def container(self, name: str) -> ContainerIdentity | None:
        return next((container for container in self.containers if container.name == name), None)

    def owners_of(self, claim: str) -> tuple[ContainerIdentity, ...]:
        """The containers whose files are on a claim: its writers, or its readers if it has no writer."""
        writers = tuple(container for container in self.containers if claim in container.writes)
        return writers or tuple(container for container in self.containers if claim in container.reads)

    def comparable_to(self, other: "Identity", claim: str) -> "Identity":
        """Each container with its namesake or, failing that, with the claim's owners that have none."""
        renamed = [c for c in other.owners_of(claim) if not self.container(c.name)]
        containers = (
            c.comparable_to(*([same] if (same := other.container(c.name)) else renamed))
            for c in self.containers
        )
        return replace(self, containers=tuple(containers))

    def without_injected(self, requested: "Identity") -> "Identity":
        """Drop the containers that admission added."""
        return replace(self, containers=tuple(c for c in self.containers if requested.container(c.name)))


def containers_of(pod_spec: Json) -> list[Json]:
    return [*(pod_spec.get("initContainers") or ()), *(pod_spec.get("containers") or ())]


def all_claims(pod_spec: Json) -> tuple[str, ...]:
    """Every claim among a pod's volumes, even if it is read-only or no container mounts it."""
    sources = (volume.get("persistentVolumeClaim") or {} for volume in pod_spec.get("volumes") or ())
    return tuple(source["claimName"] for source in sources if "claimName" in source)


def named_claims(pod_spec: Json) -> dict[str, str]:
    """By volume, the claims that a pod's spec names itself and may write to."""
    sources = (
        (volume["name"], volume.get("persistentVolumeClaim")) for volume in pod_spec.get("volumes") or ()
    )
    return {name: source["claimName"] for name, source in sources if source and not source.get("readOnly")}


def key_of(claim: str) -> str:
    """What stands for a template's name in a named claim's records. Unlike its volume's name, it stays."""
    return f"pvc-{claim if len(claim) < 60 and '.' not in claim else digest(claim)}"


def identity_of(pod_spec: Json, templates: Collection[str], *, with_named: bool = False) -> Identity:
    """Read the identity from a pod's spec. `templates` names the volumes that come from claim templates."""
    pod = pod_spec.get("securityContext") or {}
    claims = {volume: key_of(claim) for volume, claim in named_claims(pod_spec).items()} if with_named else {}
    claims |= {name: name for name in templates}
    return Identity(
        fs_group=pod.get("fsGroup"),
        policy=pod.get("fsGroupChangePolicy") or "Always",
        containers=tuple(_container_identity(c, pod, claims) for c in containers_of(pod_spec)),
    )


def _container_identity(container: Json, pod: Json, claims: Mapping[str, str]) -> ContainerIdentity:
    own = container.get("securityContext") or {}
    user, group = (pod.get(key) if own.get(key) is None else own[key] for key in ("runAsUser", "runAsGroup"))
    mounts = [mount for mount in container.get("volumeMounts") or () if mount.get("name") in claims]
    writes = {claims[mount["name"]] for mount in mounts if not mount.get("readOnly")}
    reads = {claims[mount["name"]] for mount in mounts} - writes
    return ContainerIdentity(container["name"], user, group, tuple(sorted(writes)), tuple(sorted(reads)))
