"""Which clusters a new leader looks at before it has listed everything."""

from changeover.cache.urgent import choose_urgent


def cluster(name, *, namespace="a", generation=1, workloads=None, **first_group):
    groups = [{"id": f"{name}-{n}", "state": "UpToDate", "available": True} for n in range(2)]
    groups[0] |= first_group
    status = {"observedGeneration": 1, "processGroups": groups, "workloads": workloads}
    return {"metadata": {"namespace": namespace, "name": name, "generation": generation}, "status": status}


def pods(*names):
    return [f"{name}-{n}" for name in names for n in range(2)]


def test_members_that_are_down_come_before_edits_and_the_rest_wait():
    entry = {"kind": "StatefulSet", "name": "set", "observedGeneration": 3}
    clusters = [
        cluster("settled"),
        cluster("edited", generation=2),
        cluster("same", workloads=[entry | {"name": "same"}]),
        cluster("set", workloads=[entry]),
        cluster("turn", state="InFlight", available=False),
        cluster("lost"),
        cluster("known", available=False),
        cluster("web", workload="Deployment/web"),
        {"metadata": {"namespace": "a", "name": "new", "generation": 1}},
    ]
    running = [*pods("settled", "edited", "same", "set"), "turn-1", "lost-1", "known-1", "web-1"]
    generations = {("a", "StatefulSet", "same"): 3, ("a", "StatefulSet", "set"): 4}

    urgent = choose_urgent(clusters, running, generations)

    assert [name for _, name in urgent] == ["turn", "lost", "edited", "set", "new"]


def test_a_namesake_in_another_namespace_does_not_hide_a_lost_pod():
    clusters = [cluster("db"), cluster("db", namespace="b")]
    assert choose_urgent(clusters, pods("db", "db"), {}) == []
    assert choose_urgent(clusters, pods("db", "db")[1:], {}) == [("a", "db"), ("b", "db")]


def test_only_as_many_are_chosen_as_can_share_one_list():
    assert len(choose_urgent([cluster(f"db{n}") for n in range(100)], [], {})) == 32
