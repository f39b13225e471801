from datetime import UTC, datetime

from headrace_writer.messages import Publish
from headrace_writer.sparkplug.rebirths import Rebirths
from tests.writer.sparkplug import wire
from tests.writer.sparkplug.wire import Edge, metric, payload

ONE = metric(alias=1, double=1)
REMEDY = (
    "SPARKPLUG_REBIRTH=true asks nodes for a new birth; `replay` loads this if the births before "
    "and after it agree"
)


def named(name):
    return metric(name, 1, wire.DOUBLE, double=0)


def unproved(why):
    return [("unknown_alias", f"alias 1: it has only an alias, and {why}. {REMEDY}")]


def test_one_seq_counts_a_node_and_its_devices_round_and_round(host):
    edge = Edge()
    host.hear(edge.birth(named("own")), edge.birth(named("its"), device="d"))

    heard = host.hear(*(edge.data(ONE, device=each) for each in ["", "d"] * 300))

    assert (heard.values, heard.gaps) == ([("own", 1), ("its", 1)] * 300, [])


def test_a_gap_puts_all_births_of_that_node_in_doubt_until_each_comes_again(host):
    edge, other = Edge(), Edge(node="other")
    host.hear(edge.birth(named("a")), edge.birth(named("b"), device="d"), other.birth(named("c")))
    edge.data(ONE)

    heard = host.hear(edge.data(ONE, ONE), edge.data(ONE, device="d"), other.data(ONE))

    assert heard.gaps == [("spBv1.0/g/n", "seq went from 1 to 3")]
    assert (heard.rejects, heard.values) == (unproved("seq went from 1 to 3") * 2, [("c", 1)])
    heard = host.hear(
        edge.birth(named("new"), device="d"), edge.data(ONE, device="d"), edge.data(ONE)
    )
    assert (heard.values, heard.reasons) == ([("new", 0), ("new", 1)], ["unknown_alias"])


def test_with_no_birth_only_what_speaks_for_itself_loads(host):
    edge = Edge()
    certain = metric("a", int=100), metric("b", None, wire.INT8, int=255), metric("c", 7, double=2)

    heard = host.hear(edge.data(*certain, ONE))

    assert heard.values == [("a", 100), ("b", -1), ("c", 2)]
    assert heard.rejects == unproved("no birth has been seen in the writer's session at the broker")
    for uncertain in ({"int": 200}, {"int": 2**32 - 1}, {"long": 2**63}, {"bytes": b"ab"}):
        heard = host.hear(edge.data(metric("a", **uncertain)))
        assert (heard.values, heard.reasons) == ([], ["unknown_alias"])


def test_an_alias_that_the_birth_lacks_gives_twice_or_gave_another_type_has_no_name(host):
    edge = Edge()
    host.hear(
        edge.birth(named("a"), named("b"), metric("c", 2, wire.DOUBLE), metric("z", 0, wire.DOUBLE))
    )

    for each in (ONE, metric(alias=3, double=1), metric(alias=2, string="on")):
        heard = host.hear(edge.data(each, metric(alias=0, double=5)))
        assert (heard.values, heard.reasons) == ([("z", 5)], ["unknown_alias"])


def test_a_death_is_matched_by_bd_seq(host):
    edge, arrival = Edge(), 1_750_000_200_000
    at = {"received": "2025-06-15T15:10:00.000000+00:00"}

    def events(*messages):
        rows = host.hear(*messages, arrival=arrival).rows
        return [(row["source"], row["metric"], row["value"], row["tags"]) for row in rows]

    assert events(edge.birth(named("a"), bd_seq=5))[1:] == [
        ("g/n", "bdSeq", 5, None),
        ("g/n", "@online", 1, {"event": "NBIRTH", "bdSeq": 5} | at),
    ]
    assert events(edge.will(4), edge.data(ONE)) == [
        ("g/n", "bdSeq", 4, {"event": "NDEATH", "stale": True}),
        ("g/n", "a", 1, None),
    ]
    heard = host.hear(edge.will(5), edge.will(5), edge.data(ONE), arrival=arrival)
    assert [(row["timestamp"], row["value"], row["tags"]) for row in heard.rows[1:]] == [
        (datetime.fromtimestamp(arrival / 1000, UTC), 0, {"event": "NDEATH", "bdSeq": 5} | at)
    ]
    assert heard.skipped == {"duplicate": 1}
    assert (heard.rejects, heard.gaps) == (unproved("a death came after the last birth"), [])
    assert events(Edge(node="x").will(1))[1:] == [
        ("g/x", "@online", 0, {"event": "NDEATH", "unmatched": True, "bdSeq": 1} | at)
    ]


def test_a_device_ends_with_its_death_and_with_its_nodes_next_birth(host):
    edge = Edge()
    host.hear(edge.birth(), *(edge.birth(named(each), device=each) for each in "de"))
    gone = unproved("the device has not been born, or has died since")

    heard = host.hear(edge.device_death("d"), *(edge.data(ONE, device=each) for each in "de"))

    assert [(row["source"], row["metric"], row["value"]) for row in heard.rows] == [
        *(("g/n/d", "@online", 0), ("g/n/e", "e", 1))
    ]
    assert heard.rejects == gone == host.hear(edge.birth(), edge.data(ONE, device="e")).rejects


def test_a_redelivery_is_a_skip_and_no_gap(host):
    edge = Edge()
    birth, *data = edge.birth(named("a")), *(edge.data(ONE) for _ in range(5))
    host.hear(birth, *data)

    heard = host.hear(*data[2:], edge.data(ONE))

    assert (heard.values, heard.skipped, heard.gaps) == ([("a", 1)], {"duplicate": 3}, [])


def test_a_redelivery_from_before_the_birth_does_not_pass_for_the_next_message(host):
    edge = Edge()
    _, old, _ = messages = edge.birth(named("a")), edge.data(ONE), edge.birth(named("b"))
    host.hear(*messages)

    assert host.hear(old, packet_id=-2).reasons == ["unknown_alias"]


def test_a_birth_that_is_retained_or_unreadable_proves_nothing(host):
    edge = Edge()
    assert host.hear(edge.birth(named("a")), edge.will(), retained=True).skipped == {"retained": 1}
    assert host.hear(edge.data(ONE)).reasons == ["unknown_alias"]
    host.hear(edge.birth(named("a")))
    topic, data = edge.birth(named("b"))

    heard = host.hear((topic, data[:-4]), edge.data(ONE))

    assert heard.rejects[1:] == unproved("the last birth could not be read")


def test_a_seq_of_0_may_be_left_out_and_no_other(host):
    edge = Edge()
    host.hear(edge.birth(named("a")), *(edge.data(ONE) for _ in range(255)))
    without = edge.topic("NDATA"), payload(ONE, at=edge.at)

    heard = host.hear(without, without)

    assert (heard.values, heard.rejects) == ([("a", 1)], unproved("the message has no seq"))


def test_after_an_absence_a_whole_round_of_seq_is_doubted_if_the_pace_allows_for_one(host):
    busy, quiet, start = Edge(node="busy"), Edge(node="quiet"), 1_750_000_000_000
    for edge, pause in ((busy, 100), (quiet, 10_000)):
        host.hear(edge.birth(named(edge.node)), arrival=start)
        for _ in range(20):
            edge.at += pause
            host.hear(edge.data(ONE), arrival=start)
        edge.at += 60_000
    host.nodes.note_absence()

    heard = host.hear(busy.data(ONE), quiet.data(ONE), arrival=start + 60_000)

    assert heard.values == [("quiet", 1)]
    assert heard.rejects == unproved(
        "the writer was away for long enough to miss a whole round of seq"
    )


def test_commands_and_state_are_skips_and_other_topics_rejects(host):
    topics = ["g/NCMD/n", "g/DCMD/n/d", "STATE/scada", "g/NDATA/n/d", "g/DDATA/n", "g/OTHER/n"]

    heard = host.hear(*((f"spBv1.0/{each}", b"{}") for each in topics), ("STATE/old", b"ONLINE"))

    assert (heard.skipped, heard.reasons) == ({"command": 2, "state": 2}, ["not_sparkplug"] * 3)


def test_past_the_limit_the_quietest_nodes_are_forgotten(host_with):
    host, edges = host_with(most_bytes=15_000), [Edge(node=f"n{at}") for at in range(30)]
    for edge in edges:
        host.hear(edge.birth(named(edge.node)), edges[0].data(ONE))

    heard = host.hear(*(edges[at].data(ONE) for at in (0, 1, 29)))

    assert (heard.values, heard.reasons) == ([("n0", 1), ("n29", 1)], ["unknown_alias"])


def test_what_could_not_be_saved_is_undone(host):
    edge = Edge()
    host.hear(edge.birth(named("a")), edge.birth(named("b"), device="d"))
    later = edge.data(ONE, device="d"), edge.birth(named("c"), device="d"), edge.will()
    host.nodes.follow([Publish(topic, data, len(data), False, 0) for topic, data in later], 0)

    host.nodes.roll_back()

    assert host.hear(later[0]).values == [("b", 1)]


def test_a_node_is_asked_ever_less_often_and_many_are_asked_in_turn():
    def asked(rebirths, node, now):
        if may := rebirths.may_ask(node, now):
            rebirths.note_asked(node, now)
        return may

    rebirths = Rebirths()
    times = [now for now in range(2000) if asked(rebirths, "n", now)]
    assert times == [0, 10, 30, 70, 150, 310, 630, 1230, 1830]
    assert [now for now in range(9000, 9020) if asked(rebirths, "n", now)] == [9000, 9010]
    assert [sum(asked(rebirths, n, now) for n in range(30)) for now in (9030, 9031)] == [20, 10]
