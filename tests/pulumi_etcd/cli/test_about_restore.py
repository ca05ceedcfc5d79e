from etcd_bootstrap.formats.status import Restored
from etcd_bootstrap.rules.model.prose import about_restore


def test_a_restore_from_a_survivor_says_what_became_of_its_log():
    assert "log" not in about_restore(Restored(2, "member a", 1))
    assert "keeps 4 entries of its log" in about_restore(Restored(2, "member a", 1, uncommitted=4))
    text = about_restore(Restored(2, "member a", 1, omission="the log is missing"))
    assert text.endswith("The end of its log was left out: the log is missing.")
