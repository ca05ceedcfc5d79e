from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.history import KEPT, Event, History


def test_what_several_agents_see_is_kept_once_and_a_trouble_can_return():
    on, off = Event(1, "alarm", "on", "full"), Event(2, "alarm", "off", "full", ends=True)
    history = History().plus([off, on, on]).plus([on, off, off, on])
    assert [event.text for event in history.events] == ["on", "off", "on"]


def test_a_flapping_leader_pushes_out_no_restore_and_the_size_is_bounded():
    flaps = (Event(n, "leader", "x" * 9000, str(n)) for n in range(5 * KEPT))
    history = History().plus([Event(0, "restore", "restored", "it"), *flaps])
    assert [event.time for event in history.events] == [0, *range(4 * KEPT, 5 * KEPT)]
    assert len(documents.dump(history)) < 600 * KEPT
