"""`python -P etcd_client.py SERVICE` writes one key after another, and prints each that is acknowledged.

It stays with one of the headless Service's members until that one fails to answer within a second.
"""

import json
import random
import socket
import sys
import time
from base64 import b64encode
from http.client import HTTPConnection, HTTPException
from itertools import count


def put(member: HTTPConnection, number: int) -> bool:
    body = {name: b64encode(f"{name}-{number}".encode()).decode() for name in ("key", "value")}
    member.request("POST", "/v3/kv/put", json.dumps(body))
    response = member.getresponse()
    return b'"revision"' in response.read() and response.status == 200


def main(service: str) -> None:
    member = None
    for number in count(1):
        time.sleep(0.05)
        try:
            if not member:
                member = HTTPConnection(random.choice(socket.gethostbyname_ex(service)[2]), 2379, timeout=1)
            if put(member, number):
                print(f"acknowledged {number} {time.monotonic()}", flush=True)
                continue
        except (OSError, HTTPException):
            pass
        member = None


if __name__ == "__main__":
    main(sys.argv[1])
