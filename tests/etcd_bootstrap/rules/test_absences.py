from dataclasses import replace

import pytest

from etcd_bootstrap.formats.machine import Existence
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.rules.remembering.absences import Absences
from tests.support import views


@pytest.mark.parametrize(("first_read_at", "gone"), [(9, True), (11, False)])
def test_only_a_status_that_advances_after_the_platforms_word_belies_it(first_read_at, gone):
    view, absences = replace(views.whole(1), peers=()), Absences()
    seat = view.record.seats[2]
    absences.looked_up({seat.machine.holder: Existence.DESTROYED}, view.me.machine.holder, 10)

    def look(read_at, stamp, now):
        status = Status(seat.name, stamp, "", "", member_id=seat.member_id)
        return absences.gone(replace(view, statuses=(status,), statuses_at=read_at), now)

    assert look(first_read_at, stamp=100, now=11) == {seat.machine.holder}
    assert bool(look(15, stamp=101, now=15)) is gone
