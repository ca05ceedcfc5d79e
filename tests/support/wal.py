"""etcd's log, written by hand."""

import google_crc32c

from etcd_bootstrap.etcd.files.wal import Tail
from etcd_bootstrap.net.grpc.protobuf import encode

ENTRY = {"Type": (1, int), "Term": (2, int), "Index": (3, int), "Data": (4, bytes)}
RECORD = {"type": (1, int), "crc": (2, int), "data": (3, bytes)}


class Log:
    def __init__(self, folder):
        self.folder, self.crc, self.segments = folder, 0, []
        self.cut(0)

    def cut(self, index):
        self.segments.append(self.folder / f"{len(self.segments):016x}-{index:016x}.wal")
        return self.record(4, b"").record(1, b"owner")

    def record(self, kind, data):
        self.crc = google_crc32c.extend(self.crc, data)
        body = encode(RECORD, {"type": kind, "crc": self.crc, "data": data})
        padding = -len(body) % 8
        frame = len(body) | (0x80 | padding) << 56 if padding else len(body)
        with open(self.segments[-1], "ab") as file:
            file.write(frame.to_bytes(8, "little") + body + bytes(padding))
        return self

    def entries(self, term, first, last, size=1):
        for index in range(first, last + 1):
            data = f"{term}/{index}".encode() * size
            self.record(2, encode(ENTRY, {"Term": term, "Index": index, "Data": data}))
        return self

    def commit(self, index):
        return self.record(3, encode({"commit": (3, int)}, {"commit": index}))

    def snapshot(self, term, index):
        table = {"index": (1, int), "term": (2, int)}
        return self.record(5, encode(table, {"index": index, "term": term}))

    def alter(self, change, segment=-1):
        path = self.segments[segment]
        path.write_bytes(change(path.read_bytes()))

    def after(self, index):
        tail = Tail(self.folder, index)
        return [entry.data.decode() for entry in tail.entries(tail.last)]
