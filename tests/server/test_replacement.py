"""A changed file identity: what is reported, what waits for the flag, and what each turn does."""

from e2e.lab.cluster import Cluster, manifest

REPLACE = "Replace process group"


def test_members_are_replaced_one_at_a_time_each_with_its_reason(namespace, operator, observer):
    operator.start(replace=True)
    cluster = Cluster.create(namespace, manifest()).wait_ready()
    window = observer.window("db")

    cluster.set_user(2000)
    cluster.wait_ready()

    assert cluster.users() == [2000] * 3
    assert window.went_down() == ["db-2", "db-1", "db-0"]
    window.assert_never_two_down()
    window.assert_no_claim_deleted()
    lines = operator.lines(REPLACE)
    assert [line["processGroupID"] for line in lines] == ["db-2", "db-1", "db-0"]
    assert {key: value for key, value in lines[0].items() if key not in ("ts", "revision")} == {
        "level": "info",
        "logger": "changeover",
        "msg": REPLACE,
        "namespace": namespace.name,
        "cluster": "db",
        "reconciler": "replace_misconfigured_process_groups",
        "processGroupID": "db-2",
        "reason": "FileSecurityContextChanged",
        "strategy": "Reown",
        "changes": [
            {"field": "fsGroup", "container": None, "live": 1000, "desired": 2000},
            {"field": "runAsUser", "container": "main", "live": 1000, "desired": 2000},
            {"field": "runAsGroup", "container": "main", "live": 1000, "desired": 2000},
        ],
    }
    assert [event["reason"] for event in namespace.events("db")] == ["FileSecurityContextChanged"] * 3
    assert operator.stop() == 0
