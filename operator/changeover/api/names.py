"""The names that are public interface or stored in clusters. None of them may change."""

from typing import Any

Json = dict[str, Any]

GROUP = "changeover.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
KIND = "StatefulCluster"
PLURAL = "statefulclusters"
MAX_NAME_LENGTH = 52
"""A pod's name and a revision's are label values, of at most 63 characters, with up to 11 added to this."""
DEFAULT_HELPER_IMAGE = "docker.io/library/busybox:1.37.0"

# Labels
CLUSTER = f"{GROUP}/cluster"
HELPER = f"{GROUP}/helper"
RETIRED = f"{GROUP}/retired"
RETIRED_WITH_COPY = "Copy"
RETIRED_WITH_ORDINAL = "Migrate"
RETIRED_WITH_NODE = "MemberFailed"
"""RETIRED's values: a copy has replaced the claim, its ordinal is no longer used, or its node is gone."""
POD_NAME = "statefulset.kubernetes.io/pod-name"
POD_INDEX = "apps.kubernetes.io/pod-index"
REVISION = "controller-revision-hash"

# The scheduler's word to a provisioner
SELECTED_NODE = "volume.kubernetes.io/selected-node"

# Annotations that people set
RETRY = f"{GROUP}/retry"
SURVEY_REQUEST = f"{GROUP}/survey-request"
REPLACE = f"{GROUP}/replace"
ROOT_REASON = f"{GROUP}/root-reason"

# Annotations that the operator keeps
CLAIM_RECORD = f"{GROUP}/record"
POD_RECORD = f"{GROUP}/requested"
HELPER_RECORD = f"{GROUP}/task"
TURN = f"{GROUP}/turn"
HELPER_CHECKED = f"{GROUP}/helper-checked"
SURVEY = f"{GROUP}/survey"
HASH = f"{GROUP}/hash"
IMAGES = f"{GROUP}/images"
EVICTION_CANCELLED = f"{GROUP}/eviction-cancelled"

# The scheduling gate that a helper has for a moment, under --lease
LEASE_GATE = f"{GROUP}/lease"

# The annotation that `changeover release` keeps on a StatefulSet until it has finished
RELEASING = f"{GROUP}/releasing"

# Markers of an enrolled workload. The guard (install/guard.yaml) reads them.
HELD = f"{GROUP}/held"
PROBE = f"{GROUP}/probe"
FINALIZER = f"{GROUP}/release"


def suits_a_cluster(name: str) -> bool:
    """Whether the CRD admits an object's name for a StatefulCluster."""
    return len(name) <= MAX_NAME_LENGTH and "." not in name
