"""What can go wrong in talking to an API server. Each error reads as one sentence for a person."""

import json
import re

_QUOTED_OBJECT = re.compile(r"(?<=Invalid value: )(?:[\w.*&]*[{\[]).*[}\]]", re.DOTALL)


class KubeError(Exception):
    pass


class Unreachable(KubeError):
    """No reply came, so a write may or may not have been applied."""


class ApiError(KubeError):
    """The server answered with a failure."""

    def __init__(self, code: int, body: bytes | str, retry_after: float | None = None) -> None:
        try:
            status = dict(json.loads(body))
        except (TypeError, ValueError):
            status = {"message": body.decode(errors="replace") if isinstance(body, bytes) else body}
        self.code = code
        self.reason: str = status.get("reason", "")
        self.retry_after = retry_after
        # A refused eviction explains itself only in its causes.
        self.budget_causes: list[str] = [
            cause.get("message", "")
            for cause in (status.get("details") or {}).get("causes") or ()
            if cause.get("reason") == "DisruptionBudget"
        ]
        # The server may quote a whole spec, environment values included, and this text gets logged.
        message = _QUOTED_OBJECT.sub("(left out)", str(status.get("message", "")))
        super().__init__(message.strip()[:2000] or f"the API server answered {code}")
