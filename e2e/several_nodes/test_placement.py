"""Where a copy goes when there is no running member to go by."""

import pytest

from e2e.lab.drivers.cluster import Cluster, ids, manifest
from e2e.lab.observer.pods import claims_of


@pytest.mark.slow
def test_the_copy_of_a_member_that_has_no_node_is_made_where_its_volume_is(lab, namespace, operator):
    operator.start(replace=True)
    cluster = Cluster.create(namespace, manifest(replicas=1, replacement={"strategy": "Copy"})).wait_ready()
    home = lab.node_of(cluster.pods()["db-0"])
    namespace.exec("db-0", "sh", "-c", "echo kept >/data/file")

    def ask_for(cpu, user):
        def change(spec):
            pod = spec["template"]["spec"]
            pod["securityContext"], pod["containers"][0]["resources"] = ids(user), {"requests": {"cpu": cpu}}

        cluster.edit(change)

    ask_for("1000", 1000)
    namespace.wait_until(lambda: "nodeName" not in cluster.pods()["db-0"]["spec"], "a pod that fits nowhere")
    ask_for("10m", 2000)

    pod = cluster.wait_ready(240).pods()["db-0"]
    assert (lab.node_of(pod), claims_of(pod)) == (home, {"data": "data-db-0-copy1"})
    assert namespace.exec("db-0", "cat", "/data/file") == "kept\n"
