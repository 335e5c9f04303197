"""What `helm test` runs, with SERVICE and REPLICAS: every replica is ready and serves its metrics."""

import socket
import sys
import time
from urllib.request import ProxyHandler, build_opener

_ATTEMPTS = 30


def fetch(address: str, port: int, path: str) -> str:
    host = f"[{address}]" if ":" in address else address
    with build_opener(ProxyHandler({})).open(f"http://{host}:{port}{path}", timeout=5) as response:
        return str(response.read().decode())


def problem(service: str, replicas: int) -> str | None:
    try:
        addresses = {str(found[4][0]) for found in socket.getaddrinfo(service, None)}
        if len(addresses) < replicas:
            return f"only {len(addresses)} of {replicas} replicas are ready"
        for address in addresses:
            fetch(address, 8081, "/readyz")
            if "changeover_" not in fetch(address, 8080, "/metrics"):
                return f"the replica at {address} serves no changeover_ metric"
    except OSError as error:
        return f"the replicas of the Service {service} do not answer ({error})"
    return None


def main(service: str, replicas: int) -> None:
    # DNS lags behind readiness.
    for _ in range(_ATTEMPTS):
        if not (found := problem(service, replicas)):
            print(f"{replicas} of {replicas} replicas are ready and serve metrics.")
            return
        time.sleep(1)
    sys.exit(f"Failed: {found}. Read the operator's log and its pods' events.")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
