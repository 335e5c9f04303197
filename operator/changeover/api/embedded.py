"""The parts of Kubernetes' own types that the API server checks in a StatefulCluster.

Everything else in them is kept as written, and judged by the server when a pod or claim is made from it.
"""

from typing import Annotated, Literal

from pydantic import Field, WithJsonSchema

from changeover.api.model import OpenModel
from changeover.api.security_context import MAX_ID

Id = Annotated[int, Field(ge=0, le=MAX_ID)]
Name = Annotated[str, Field(min_length=1, max_length=253)]
Labels = Annotated[dict[str, Annotated[str, Field(max_length=63)]], Field(max_length=128)]
IntOrString = Annotated[int | str, WithJsonSchema({"x-kubernetes-int-or-string": True})]
_BY_NAME = Field(json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]})


class SecurityContext(OpenModel):
    run_as_user: Id | None = None
    """The user that the process runs as. Unset means the image's own. Changing it needs a replacement."""
    run_as_group: Id | None = None
    """The primary group of the process. Changing it needs a replacement."""


class PodSecurityContext(SecurityContext):
    fs_group: Id | None = None
    """The group that the kubelet gives to volumes. Changing it needs a replacement."""
    fs_group_change_policy: Literal["Always", "OnRootMismatch"] | None = None
    """When the kubelet applies fsGroup. Unset means Always. Changing it needs a replacement."""


class Volume(OpenModel):
    name: Name
    """The volume's name."""


class Container(OpenModel):
    name: Name
    """The container's name. Containers of two revisions are paired by it."""
    security_context: SecurityContext | None = None
    """Overrides the pod's securityContext for this container."""
    volume_mounts: list[Volume] | None = None
    """A claim's files belong to the containers that mount it writable."""


class PodSpec(OpenModel):
    security_context: PodSecurityContext | None = None
    """The pod's security settings."""
    init_containers: Annotated[list[Container], _BY_NAME] | None = None
    """Containers that run first. They count towards the file identity."""
    containers: Annotated[list[Container], _BY_NAME, Field(min_length=1)]
    """The pod's containers."""
    volumes: list[Volume] | None = None
    """Volumes besides the claims. They are never touched."""


class Metadata(OpenModel):
    labels: Labels | None = None
    """Labels for each object made from the template."""
    annotations: dict[str, str] | None = None
    """Annotations for each object made from the template."""


class PodTemplate(OpenModel):
    metadata: Metadata | None = None
    """The pods' labels and annotations."""
    spec: PodSpec
    """A pod spec, as `kubectl explain pod.spec` describes it."""


class SelectorRequirement(OpenModel):
    key: Annotated[str, Field(max_length=317)]
    """The label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label relates to the values."""
    values: Annotated[list[Annotated[str, Field(max_length=63)]], Field(max_length=128)] | None = None
    """The values for In and NotIn."""


class Selector(OpenModel):
    match_labels: Labels | None = None
    """Labels that must all be present."""
    match_expressions: Annotated[list[SelectorRequirement], Field(max_length=32)] | None = None
    """Requirements that must all hold."""


class ClaimMetadata(Metadata):
    name: Annotated[str, Field(max_length=63, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")]
    """The volume's name in the pod, and the start of each claim's name."""


class StorageRequests(OpenModel):
    storage: IntOrString
    """A larger size expands the claims in place. A smaller one needs the strategy Copy or Migrate."""


class ClaimResources(OpenModel):
    requests: StorageRequests
    """The storage that each claim asks for."""


class ClaimSpec(OpenModel):
    access_modes: Annotated[list[Annotated[str, Field(max_length=32)]], Field(min_length=1, max_length=4)]
    """How the volume can be mounted. Immutable."""
    resources: ClaimResources
    """The size of each claim."""
    storage_class_name: Annotated[str, Field(max_length=253)] | None = None
    """Changing it needs the strategy Copy or Migrate."""
    volume_mode: Literal["Filesystem", "Block"] | None = None
    """The contents of a block device are never touched. Immutable."""
    volume_name: Annotated[str, Field(max_length=253)] | None = None
    """The PersistentVolume to bind. Immutable."""
    volume_attributes_class_name: Annotated[str, Field(max_length=253)] | None = None
    """The VolumeAttributesClass of new claims. Immutable."""
    selector: Selector | None = None
    """Which PersistentVolumes may be bound. Immutable."""
    data_source: "DataSource | None" = None
    """What a new group's volume is filled from. Immutable."""
    data_source_ref: "DataSource | None" = None
    """What a new group's volume is filled from, of any kind. Immutable."""


class DataSource(OpenModel):
    api_group: Annotated[str, Field(max_length=253)] | None = None
    """The source's API group."""
    kind: Name
    """The source's kind."""
    name: Name
    """The source's name."""
    namespace: Name | None = None
    """The source's namespace."""


class ClaimTemplate(OpenModel):
    metadata: ClaimMetadata
    """The claims' name and labels, which are immutable, and the annotations of new claims."""
    spec: ClaimSpec
    """A claim spec, as `kubectl explain pvc.spec` describes it."""
