"""Results go to standard output, and progress to standard error."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence

from rich import progress
from rich.console import Console

from etcd_bootstrap.rules.model.prose import moment as moment


def say(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)


def quoted(data: bytes) -> str:
    """Return a key or a value in quotes, so that it cannot control the terminal or end its line."""
    return repr(data.decode(errors="backslashreplace"))


def table(rows: Sequence[Sequence[str]]) -> str:
    """Lay out rows in columns. Nothing is wrapped or cut, so that names can be copied."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def size(count: float) -> str:
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count / 1024:.0f} KiB"


def metered(chunks: Iterable[bytes], verb: str, total: int) -> Iterator[bytes]:
    """Pass the chunks through, and show a progress bar if standard error is a terminal."""
    console = Console(stderr=True)
    if not console.is_terminal:
        say(f"{verb} {size(total)}")
        yield from chunks
        return
    columns = (verb, progress.BarColumn(), progress.DownloadColumn(binary_units=True))
    with progress.Progress(*columns, progress.TimeRemainingColumn(), console=console) as bar:
        task = bar.add_task(verb, total=total)
        for chunk in chunks:
            bar.advance(task, len(chunk))
            yield chunk
