"""The stored formats. The files under `formats/` are what releases wrote: never edit one."""

import json
import re
from pathlib import Path

import pytest

from etcd_bootstrap.errors import FormatError, NewerFormat
from etcd_bootstrap.formats import documents, levels
from etcd_bootstrap.formats.agreement import Counters, Disagreements
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.disk_state import DiskState
from etcd_bootstrap.formats.orders import Orders
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.report import Report, Want
from etcd_bootstrap.formats.settings import Boot, Keys, Settings
from etcd_bootstrap.formats.status import Status

KINDS = (Boot, Settings, Keys, Orders, Record, DiskState, Status, Report)


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("kind", KINDS)
def test_what_format_1_stored_opens_whole(kind):
    stored = (Path(__file__).parent / "1" / f"{kind.__name__}.json").read_bytes()
    assert holds(json.loads(documents.dump(documents.load(kind, stored))), json.loads(stored))


def test_unknown_fields_are_ignored_and_absent_ones_default():
    assert documents.load(Orders, '{"format": 1, "paused": true, "later": 1}') == Orders(
        paused=True
    )


def test_a_later_format_is_refused_with_the_fix():
    with pytest.raises(NewerFormat, match=r"format 2.*upgrade pulumi-etcd"):
        documents.load(Orders, '{"format": 2}')


@pytest.mark.parametrize(("kind", "field"), [(Record, "role"), (Settings, "topology")])
def test_a_word_that_only_a_later_release_knows_is_a_later_format_and_not_damage(kind, field):
    stored = (Path(__file__).parent / "1" / f"{kind.__name__}.json").read_text()
    later, changed = re.subn(rf'"{field}": ?"\w+"', f'"{field}": "guest"', stored)
    assert changed
    for load in (documents.load, documents.load_or_none):
        with pytest.raises(NewerFormat, match=r"guest.*upgrade pulumi-etcd"):
            load(kind, later)


@pytest.mark.parametrize(
    "text",
    ["", "[]", "{}", '{"format": 1}', '{"format": 1, "nonce": 3}', b"\xff\x00", '"format"', "null"],
)
def test_a_malformed_document_is_a_format_error(text):
    with pytest.raises(FormatError, match="the disk state document is malformed"):
        documents.load(DiskState, text)


def test_a_backups_name_says_what_it_holds():
    key = "backups/v1_20261223T042640Z_g2_r4711_etcd3.5.30_before-3.6.14.db"
    backup = Backup(2, 4711, 1798000000, "3.5.30", "before-3.6.14")
    assert (backup.key, Backup.parse(key)) == (key, backup)
    assert Backup.parse("backups/copied-by-hand.db") is None
    assert Backup.parse(key.replace("1223", "1399")) is None


@pytest.mark.parametrize(
    ("sent", "level"), [({}, levels.SNAPSHOTS), ({"replays": True}, levels.LOG)], ids=str
)
def test_the_report_of_a_released_agent_that_waits_for_its_successor_is_understood(sent, level):
    stored = json.loads((Path(__file__).parent / "1/Report.json").read_bytes())
    report = documents.load(Report, json.dumps({**stored, **sent, "want": "a new agent"}))
    assert (report.format_level, report.want) == (level, Want.NOTHING)
    assert documents.load(Report, documents.dump(report)) == report
    assert json.loads(documents.dump(report))["replays"]


@pytest.mark.parametrize(
    ("kind", "stored"),
    [
        (Counters, {"marks": {"42": 7}}),
        (
            Disagreements,
            {"cases": [{"time": 1, "members": [42], "names": ["a"], "majority": True}]},
        ),
    ],
)
def test_what_c9bddf5_added_opens_whole(kind, stored):
    loaded = documents.load(kind, json.dumps({"format": 1, **stored}))
    assert holds(json.loads(documents.dump(loaded)), stored)
