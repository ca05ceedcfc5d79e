"""`pytest --quick`: every test that starts no etcd, no Pulumi engine and no lab.

No list and no mark says which tests those are. Python's audit events show when a test reaches for
one of the three, and the test is stopped there, before anything starts, and counted as left out.
One that gets past this, by way of a child process, is seen among the running processes and fails.
"""

import contextlib
import gc
import os
import sys
import threading

import psutil
import pytest

from tools.folder import TOOLS

_PROGRAMS = {"etcd": "etcd", "pulumi": "Pulumi's engine", "systemd-nspawn": "a lab"}
"""What a test needs, by the name of a program that it starts."""
_LOCKS = {
    "etcd-": "etcd",
    "pulumi": "Pulumi's engine",
    "lab-": "a lab",
    "python39": "a second environment installed",
}
"""The same, by the start of a name in `.tools/locks`. A test takes such a lock when it asks `tools`
for the thing, even if it is another process, such as an agent, that will start it."""
_LOCK_FOLDER = str(TOOLS / "locks")
_LEFT_OUT = "left out: it needs "
_LOOK_EVERY = 0.25


def _needed(event, arguments):
    """What this audit event shows that the test needs, or None."""
    if event == "subprocess.Popen":
        return _PROGRAMS.get(os.path.basename(os.fsdecode(arguments[0])))
    if event == "open" and isinstance(arguments[0], (str, os.PathLike)):
        folder, name = os.path.split(arguments[0])
        if folder == _LOCK_FOLDER:
            return next((what for start, what in _LOCKS.items() if name.startswith(start)), None)
    return None


def _running():
    """Those of `_PROGRAMS` that run below this process now."""
    names = set()
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            names.add(child.name())
    return names & _PROGRAMS.keys()


class Quick:
    """The plugin. It acts only while a test runs, so that collection is the same as ever."""

    def __init__(self):
        self._testing, self._seen = False, set()
        sys.addaudithook(self._audit)
        # The clouds' SDKs make millions of objects, which Python by default walks again and again.
        gc.set_threshold(50_000, 20, 100)

    def _audit(self, event, arguments):
        if self._testing and (needed := _needed(event, arguments)):
            raise pytest.skip.Exception(_LEFT_OUT + needed)

    def _watch(self, ended):
        while not ended.wait(_LOOK_EVERY):
            self._seen |= _running()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self):
        self._testing, self._seen, ended = True, set(), threading.Event()
        watcher = threading.Thread(target=self._watch, args=(ended,), daemon=True)
        watcher.start()
        try:
            return (yield)
        finally:
            self._testing = False
            ended.set()
            watcher.join()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self):
        yield
        if self._seen:
            pytest.fail(
                f"a child process started {', '.join(sorted(self._seen))} under --quick. Have the "
                "test ask `tools` for it first, as with `tools.etcd.etcd()`, to be left out.",
                pytrace=False,
            )

    def pytest_sessionfinish(self):
        """Spares pytest's last garbage collections, which take seconds over the SDKs' objects."""
        gc.freeze()

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report):
        if report.skipped and _LEFT_OUT in str(report.longrepr):
            return "left out", "-", "LEFT OUT"
        return None
