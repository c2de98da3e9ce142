"""Rings over a machine of which each rank sees one GPU. The simulator counts where bytes go."""

import collections
import itertools

import pytest
from simulated import masked, nvlinks_in, withheld

LARGE = ["-b", "4M", "-e", "4M", "-n", 1, "-w", 0]


def hops(ring):
    return list(zip(ring, ring[1:] + ring[:1], strict=True))


def traffic_of_job(gpus, route, own=withheld, options=LARGE):
    if route == "relay":
        gpus.broker("--skip-check")
    channel = {"SIMULATED_IMEX_CHANNEL": 1} if route == "direct" else {}
    report, errors = gpus.job(own, options, GANGWAY_REQUIRE=route, **channel)
    assert errors == ""
    return report, gpus.take_traffic()


@pytest.mark.parametrize("route", ["direct", "relay"])
def test_two_nvlink_pairs_are_crossed_only_twice(machine, route):
    gpus = machine(gpus=4, nvlinks=nvlinks_in("nvlink-pairs-spaces.txt"))
    gpu_of = [0, 2, 1, 3]  # Rank order would cross four times.
    report, traffic = traffic_of_job(gpus, route, lambda rank: withheld(gpu_of[rank]))
    (ring,) = report["rings"]
    assert set(traffic) == set(hops([gpu_of[rank] for rank in ring]))
    assert sum(a // 2 != b // 2 for a, b in traffic) == 2


# A relay opens a further lane for each 2 MiB of a rank's share.
@pytest.mark.parametrize(("route", "size"), [("direct", "6M"), ("relay", "96M")])
def test_a_dgx1_is_recovered_whole_and_its_rings_use_only_nvlink(machine, route, size):
    nvlinks = nvlinks_in("dgx1-hybrid-mesh.txt")
    assert len(nvlinks) == 16
    options = ["reduce_scatter", "-b", size, "-e", size, "-n", 1, "-w", 0]
    report, traffic = traffic_of_job(machine(gpus=8, nvlinks=nvlinks), route, options=options)
    found = [[link["from"], link["to"], link["path"]] for link in report["links"]]
    assert [link for link in found if link[2] != "PCIe"] == [
        [a, b, f"NV{n}"] for a, b, n in nvlinks
    ]

    links = {pair: n for a, b, n in nvlinks for pair in ((a, b), (b, a))}
    assert collections.Counter(hop for ring in report["rings"] for hop in hops(ring)) == links
    assert set(traffic) == set(links)
    per_link = [traffic[pair] / n for pair, n in links.items()]
    assert max(per_link) < 1.01 * min(per_link)


def test_gpus_behind_a_switch_stay_a_mesh(machine):
    report, traffic = traffic_of_job(machine(gpus=4, switch_links=18), "relay")
    assert {link["path"] for link in report["links"]} == {"NV18"}
    assert report["rings"] == []
    assert set(traffic) == set(itertools.permutations(range(4), 2))


@pytest.mark.parametrize("ranks", [5, 10])
def test_rings_avoid_a_link_whose_route_was_lost(machine, ranks):
    gpus = machine(gpus=ranks, switch_links=18, p2p=[[0, 1, "refused"], [3, 2, "corrupts"]])
    report, errors = gpus.job(masked)
    on_ring = {frozenset(hop) for ring in report["rings"] for hop in hops(ring)}
    assert len(on_ring) == ranks
    assert not on_ring & {frozenset((0, 1)), frozenset((2, 3))}
    assert errors == ""


def test_more_ranks_than_a_mesh_holds_follow_their_nvlinks(machine):
    order = [0, 5, 2, 7, 4, 9, 6, 1, 8, 3]
    gpus = machine(gpus=10, nvlinks=[[a, b, 2] for a, b in hops(order)])
    report, traffic = traffic_of_job(
        gpus, "relay", options=["all_gather", "-b", "40M", "-e", "40M", *LARGE[4:]]
    )
    assert {link["path"] for link in report["links"]} == {"NV2"}
    assert set(traffic) == {*hops(order), *hops(order[::-1])}
