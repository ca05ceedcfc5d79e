"""An agent that says how much of its memory is in use.

Its resident size cannot tell a leak from memory that is free, and that the allocator keeps.
"""

import json

from tests.campaign.additions import with_lines

_FILE = "heap.json"
_ADDED = f"""
import ctypes, json, os, sys, threading, time

class _Mallinfo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in (
        "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()
    )]

def _tell_heap(path):
    mallinfo = ctypes.CDLL(None).mallinfo
    mallinfo.restype = _Mallinfo
    while True:
        info = mallinfo()
        with open(path + ".new", "w") as file:
            json.dump([info.uordblks + info.hblkhd, sys.getallocatedblocks()], file)
        os.replace(path + ".new", path)
        time.sleep(2)

if "--boot" in sys.argv and "--check" not in sys.argv:
    _path = os.path.join(os.path.dirname(sys.argv[sys.argv.index("--boot") + 1]), "{_FILE}")
    threading.Thread(target=_tell_heap, args=[_path], daemon=True).start()
"""


def with_a_heap_gauge(agent):
    return with_lines(agent, _ADDED)


def in_use(machine):
    """The bytes that glibc has handed out, and the blocks that Python's own allocator has."""
    return json.loads((machine.home / _FILE).read_text())
