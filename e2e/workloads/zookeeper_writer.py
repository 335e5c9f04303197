"""Runs in a pod: `zookeeper_writer.py HOSTS` creates one node after another until it is stopped.

For each write that ZooKeeper acknowledges, it prints the node's name and a monotonic time.
"""

import logging
import sys
import time
from itertools import count

from kazoo.client import KazooClient
from kazoo.exceptions import KazooException
from kazoo.handlers.threading import KazooTimeoutError


def main(hosts: str) -> None:
    logging.disable()  # the pod's log holds acknowledgements only
    client = KazooClient(hosts, timeout=10, connection_retry={"max_tries": -1, "max_delay": 0.2})
    client.start(timeout=120)
    for number in count():
        name = f"write-{number}"
        try:
            client.create_async(f"/{name}").get(timeout=10)
            print(name, time.monotonic(), flush=True)
        except (KazooException, KazooTimeoutError):
            pass  # not acknowledged, so it may or may not be there
        time.sleep(0.05)


if __name__ == "__main__":
    main(sys.argv[1])
