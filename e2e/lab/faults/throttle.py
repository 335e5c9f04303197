"""Makes the API server's own priority and fairness answer 429 to one service account."""

import math
import socket
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from e2e.lab.host.waiting import wait_until
from e2e.lab.kube.client import Client
from e2e.lab.kube.kubeconfig import with_certificates_as_files

_SERVER_SEATS = 600
"""The defaults of --max-requests-inflight and --max-mutating-requests-inflight, added up."""


@contextmanager
def throttled(admin: Client, user: str, kubeconfig: Path) -> Iterator[None]:
    """Refuse every request of this user, for at most a minute: the server's limit on one request.

    It gets a priority level with one share, the least that Kubernetes 1.29 allows, and we take its seats.
    """
    namespace, name = user.split(":")[2:]
    limited = {"nominalConcurrencyShares": 1, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    rule = {
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"namespace": namespace, "name": name}}],
        "resourceRules": [{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"]}],
    }
    specs = {
        "PriorityLevelConfiguration": {"type": "Limited", "limited": limited},
        "FlowSchema": {"priorityLevelConfiguration": {"name": name}, "rules": [rule]},
    }
    with ExitStack() as stack:
        for kind, spec in specs.items():
            version = "flowcontrol.apiserver.k8s.io/v1"
            admin.create({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
            stack.callback(admin.delete, kind, name)
        level = admin.get("PriorityLevelConfiguration", name)["metadata"]["uid"]
        path = admin.path("ConfigMap", namespace=namespace)

        def ask(length: int) -> bytes:
            connection = stack.enter_context(closing(_post_headers(kubeconfig, path, length)))
            return connection.recv(4096)

        # Any final reply names the level that served it.
        wait_until(lambda: level.encode() in ask(0), "the priority level to apply")
        # The server asks for the body once the request has the seat, and keeps the seat while it waits.
        for _ in range(_seats_of_one_share(admin)):
            wait_until(lambda: ask(2).startswith(b"HTTP/1.1 100"), "a seat")
        yield


def _seats_of_one_share(admin: Client) -> int:
    specs = (level["spec"] for level in admin.list("PriorityLevelConfiguration"))
    shares = sum(spec[spec["type"].lower()]["nominalConcurrencyShares"] for spec in specs)
    return math.ceil(_SERVER_SEATS / shares)


def _post_headers(kubeconfig: Path, path: str, length: int) -> socket.socket:
    config = with_certificates_as_files(kubeconfig)
    cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    server = urlsplit(cluster["server"])
    context = ssl.create_default_context(cafile=cluster["certificate-authority"])
    plain = socket.create_connection((server.hostname, server.port or 443), timeout=60)
    connection = context.wrap_socket(plain, server_hostname=server.hostname)
    connection.sendall(
        f"POST {path} HTTP/1.1\r\nHost: {server.netloc}\r\nAuthorization: Bearer {token}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {length}\r\nExpect: 100-continue\r\n\r\n".encode()
    )
    return connection
