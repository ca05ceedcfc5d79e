"""A cluster's own links to etcd's programs, which a test may break."""

import contextlib

FAULTS = ("not executable", "is killed", "fails")
_SCRIPTS = {"is killed": "#!/bin/sh\nkill -9 $$", "fails": "#!/bin/sh\necho Error: busy; exit 1"}


def link(cluster):
    """Before any machine starts. Gives the folder that has the programs."""
    shared = cluster.binaries / cluster.settings.etcd.version
    cluster.binaries = cluster.root / "binaries"
    (cluster.binaries / shared.name).mkdir(parents=True)
    for program in shared.iterdir():
        (cluster.binaries / shared.name / program.name).symlink_to(program)
    return cluster.binaries / shared.name


@contextlib.contextmanager
def broken(tools, program, fault):
    """Gives the program's name, which for etcd 3.4's snapshots is etcdctl."""
    path = tools / (program if (tools / program).exists() else "etcdctl")
    sound, stand_in = path.readlink(), tools / ".stand-in"
    stand_in.write_text(_SCRIPTS.get(fault, ""))
    stand_in.chmod(0o755 if fault in _SCRIPTS else 0o644)
    stand_in.replace(path)
    try:
        yield path.name
    finally:
        stand_in.symlink_to(sound)
        stand_in.replace(path)
