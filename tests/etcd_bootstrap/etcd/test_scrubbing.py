import json

from etcd_bootstrap.etcd.scrubbing import lines_of


def entry(msg, **fields):
    return json.dumps({"level": "warn", "ts": "2026-01-01T01:00:00.5+0100", "msg": msg, **fields})


def test_nothing_that_a_client_stored_is_kept():
    log = [
        entry("apply request took too long", took="1s", request='key:"hunter2" value_size:3'),
        entry('read-only range request "key:\\"hunter2\\" " took too long'),
        entry("failed to apply", error='bad put <value:"hunter2">', response="hunter2"),
        "panic: cannot unmarshal [104 117 110 116 101 114 50]",
        "goroutine 1: hunter2",
        "[]",
    ]
    assert [(line.time, line.text) for line in lines_of(log)] == [
        (1767225600.5, "warn: apply request took too long took=1s"),
        (1767225600.5, "warn: read-only range request ... took too long"),
        (1767225600.5, "warn: failed to apply error=bad put <value:...>"),
        (1767225600.5, "panic: cannot unmarshal ..."),
    ]
