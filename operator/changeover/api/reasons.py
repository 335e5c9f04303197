"""Every reason in a log line, an Event, the status or a metric. Its section decides whether it stalls."""

from enum import StrEnum


class Reason(StrEnum):
    # Why a pod is taken down
    FILE_SECURITY_CONTEXT_CHANGED = "FileSecurityContextChanged"
    CLAIM_TEMPLATE_CHANGED = "ClaimTemplateChanged"
    TEMPLATE_CHANGED = "TemplateChanged"
    REQUESTED = "Requested"
    MEMBER_FAILED = "MemberFailed"
    SCALED_DOWN = "ScaledDown"
    POD_FAILED = "PodFailed"

    # Nothing is wrong
    ALL_AVAILABLE = "AllAvailable"
    UP_TO_DATE = "UpToDate"
    PROGRESSING = "Progressing"
    ADMISSION_OVERRIDE = "AdmissionOverride"
    STRATEGY_WARNING = "StrategyWarning"
    MODES_WILL_WIDEN = "ModesWillWiden"
    IMAGE_NOT_CHECKED = "ImageNotChecked"
    RELEASING = "Releasing"

    # A group is held on purpose, or by another group
    PAUSED = "Paused"
    WINDOW_CLOSED = "WindowClosed"
    QUEUED = "Queued"
    PARTITIONED = "Partitioned"
    WAITING_FOR_DELETION = "WaitingForDeletion"
    WAITING_FOR_TURN = "WaitingForTurn"
    OTHER_GROUP_UNAVAILABLE = "OtherGroupUnavailable"

    # A group waits; past the progress deadline the cluster is stalled
    GROUP_UNAVAILABLE = "GroupUnavailable"
    POD_TERMINATING = "PodTerminating"
    CHECKING = "Checking"
    HELPER_RUNNING = "HelperRunning"
    COPYING = "Copying"
    CLAIM_UNBOUND = "ClaimUnbound"
    CLAIM_EXPANDING = "ClaimExpanding"
    DISRUPTION_BUDGET = "DisruptionBudget"
    HOOK_FAILED = "HookFailed"

    # Nothing moves until a person acts
    PROGRESS_DEADLINE_EXCEEDED = "ProgressDeadlineExceeded"
    REPLACEMENT_DISABLED = "ReplacementDisabled"
    INVALID_SPEC = "InvalidSpec"
    STATEFULSET_EXISTS = "StatefulSetExists"
    GUARD_MISSING = "GuardMissing"
    WORKLOAD_MISSING = "WorkloadMissing"
    ALREADY_ENROLLED = "AlreadyEnrolled"
    NAME_CONFLICT = "NameConflict"
    RECORD_UNREADABLE = "RecordUnreadable"
    OWNER_UNKNOWN = "OwnerUnknown"
    OWNER_MAPPING_AMBIGUOUS = "OwnerMappingAmbiguous"
    USER_LOCKED_OUT = "UserLockedOut"
    CHOWN_REFUSED = "ChownRefused"
    SHARED_CLAIM = "SharedClaim"
    PREFLIGHT_FAILED = "PreflightFailed"
    IMAGE_UNUSABLE = "ImageUnusable"
    HELPER_IMAGE_UNUSABLE = "HelperImageUnusable"
    HELPER_FAILED = "HelperFailed"
    REQUEST_REFUSED = "RequestRefused"
    BUDGETS_OVERLAP = "BudgetsOverlap"
    EXEC_FORBIDDEN = "ExecForbidden"
    CLAIM_CHANGE_NEEDS_NEW_CLAIMS = "ClaimChangeNeedsNewClaims"
    CLAIM_EXPANSION_FAILED = "ClaimExpansionFailed"
    CLAIM_TERMINATING = "ClaimTerminating"
    POD_STUCK_TERMINATING = "PodStuckTerminating"


REPLACING = (
    Reason.FILE_SECURITY_CONTEXT_CHANGED,
    Reason.CLAIM_TEMPLATE_CHANGED,
    Reason.REQUESTED,
    Reason.SHARED_CLAIM,
    Reason.MEMBER_FAILED,
)
"""The reasons of a replacement, as against a restart."""
_ORDER = list(Reason)
TIMED = frozenset(
    _ORDER[_ORDER.index(Reason.GROUP_UNAVAILABLE) : _ORDER.index(Reason.PROGRESS_DEADLINE_EXCEEDED)]
)
"""Waits that become `ProgressDeadlineExceeded`."""
STALLING = frozenset(_ORDER[_ORDER.index(Reason.PROGRESS_DEADLINE_EXCEEDED) :])
"""The reasons of the `Stalled` condition."""
