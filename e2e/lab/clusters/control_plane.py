"""Starts etcd, the API server and the controller manager, for both kinds of lab that start a cluster."""

import base64
import json
import secrets
from collections.abc import Sequence

from e2e.lab.host.binaries import control_plane_program
from e2e.lab.host.processes import ProcessSet, run
from e2e.lab.host.versions import HAS_MUTATING_POLICIES
from e2e.lab.kube.audit import AUDIT_LOG, AUDIT_POLICY
from e2e.lab.kube.client import Client
from e2e.lab.kube.kubeconfig import write_kubeconfig
from e2e.lab.kube.watch import TRANSIENT

# etcd reads these as sockets in the working folder: no port to collide on, none open to other users.
_ETCD, _ETCD_PEER = "unix://etcd:2379", "unix://etcd:2380"
_USERS = ("admin", "controller-manager", "node")
_MUTATING_POLICIES = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)


class ControlPlane:
    """Writes USER.conf, a kubeconfig, into the folder for each of admin, controller-manager and node.

    `prefix` goes before each command, and `address` is where pods find the API server.
    """

    def __init__(
        self, processes: ProcessSet, port: int, *, prefix: Sequence[str] = (), address: str = "127.0.0.1"
    ) -> None:
        self._processes = processes
        self._port = port
        self._prefix = prefix
        self._address = address
        self._write_credentials()
        self.kubeconfig = processes.folder / "admin.conf"
        (processes.folder / "audit-policy.json").write_text(json.dumps(AUDIT_POLICY))
        self.start(
            "etcd",
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--quota-backend-bytes=8000000000",
            "--heartbeat-interval=10",
            "--election-timeout=50",
            "--enable-grpc-gateway=false",
            f"--listen-client-urls={_ETCD}",
            f"--advertise-client-urls={_ETCD}",
            f"--listen-peer-urls={_ETCD_PEER}",
        )
        processes.wait_until((processes.folder / "etcd:2379").exists, "etcd listened")

    def start(self, program: str, *flags: str) -> None:
        self._processes.start(program, *self._prefix, control_plane_program(program), *flags)

    def start_api_server(self, *flags: str) -> None:
        self.start(
            "kube-apiserver",
            f"--etcd-servers={_ETCD}",
            f"--secure-port={self._port}",
            f"--advertise-address={self._address}",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            # With no node lifecycle controller, nothing would lift a new node's not-ready taint.
            "--disable-admission-plugins=TaintNodesByCondition",
            "--service-account-key-file=tls.key",
            "--service-account-signing-key-file=tls.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--feature-gates=WatchList=false",
            *(_MUTATING_POLICIES if HAS_MUTATING_POLICIES else ()),
            "--kubelet-preferred-address-types=InternalIP",
            "--audit-policy-file=audit-policy.json",
            f"--audit-log-path={AUDIT_LOG}",
            "--audit-log-maxsize=100000",
            *flags,
        )
        client = Client(self.kubeconfig)

        def ready() -> bool:
            try:
                return client.send("GET", "/readyz", timeout=5).ok
            except TRANSIENT:
                return False

        self._processes.wait_until(ready, "the API server was ready")
        client.close()

    def start_controller_manager(self, *flags: str, node_lifecycle: bool = False) -> None:
        """Start it after the CRDs are in: its garbage collector looks for new kinds only every 30 s."""
        self.start(
            "kube-controller-manager",
            "--kubeconfig=controller-manager.conf",
            "--leader-elect=false",
            # As kubeadm does. The guard knows the controllers by their service accounts.
            "--use-service-account-credentials",
            "--secure-port=0",
            "--service-account-private-key-file=tls.key",
            "--root-ca-file=tls.crt",
            f"--flex-volume-plugin-dir={self._processes.folder}/flex",
            # Nodes that send no heartbeat, being simulated or starved, must keep their pods.
            "--controllers=*" if node_lifecycle else "--controllers=*,-node-lifecycle-controller",
            "--kube-api-qps=2000",
            "--kube-api-burst=4000",
            *flags,
        )

    def _write_credentials(self) -> None:
        folder = self._processes.folder
        names = f"IP:127.0.0.1,IP:{self._address},IP:10.96.0.1,DNS:localhost,DNS:kubernetes.default.svc"
        run(
            *(
                "openssl",
                "req",
                "-x509",
                "-newkey",
                "rsa:2048",
                "-nodes",
                "-keyout",
                "tls.key",
                "-out",
                "tls.crt",
            ),
            *("-subj", "/CN=lab", "-days", "30", "-addext", f"subjectAltName={names}"),
            *("-addext", "keyUsage=digitalSignature,keyEncipherment,keyCertSign"),
            cwd=folder,
        )
        cluster = {
            "server": f"https://127.0.0.1:{self._port}",
            "certificate-authority-data": base64.b64encode((folder / "tls.crt").read_bytes()).decode(),
        }
        with (folder / "tokens.csv").open("w") as tokens:
            for user in _USERS:
                token = secrets.token_hex(16)
                tokens.write(f"{token},{user},{user},system:masters\n")
                write_kubeconfig(folder / f"{user}.conf", cluster, token)
