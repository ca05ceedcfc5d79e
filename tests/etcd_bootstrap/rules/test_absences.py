from dataclasses import replace

import pytest

from etcd_bootstrap.formats.machine import Existence
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.rules.remembering.absences import Absences
from tests.support import views


@pytest.mark.parametrize(("first_read_at", "gone"), [(9, True), (11, False)])
def test_only_a_status_that_advances_after_the_platforms_answer_disproves_it(first_read_at, gone):
    view, absences = replace(views.whole(1), peers=()), Absences()
    member = view.record.members[2]
    absences.looked_up(
        {member.machine.storage_id: Existence.DESTROYED}, view.me.machine.storage_id, 10
    )

    def look(read_at, stamp, now):
        status = Status(member.name, stamp, "", "", member_id=member.member_id)
        return absences.gone(replace(view, statuses=(status,), statuses_at=read_at), now)

    assert look(first_read_at, stamp=100, now=11) == {member.machine.storage_id}
    assert bool(look(15, stamp=101, now=15)) is gone
