"""Encrypting and decrypting streams, by running the `age` program."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from etcd_bootstrap.errors import Damaged, MissingKey, ProgramError
from etcd_bootstrap.formats.encoding import key_id
from etcd_bootstrap.host import programs

_PIECE = 1 << 18
_SAMPLE = b"pulumi-etcd"


@dataclass(frozen=True)
class Keyring:
    """Some age identities. Neither they nor the program are asked for until they are needed."""

    identities: Callable[[], Sequence[str]] = tuple
    program: Callable[[], Path] = lambda: Path("age")
    remedy: str = "put it in backups.encryption_keys"
    """How to supply a key that is missing, as a clause."""

    def encrypted(self, name: str, id: str, plain: Iterable[bytes]) -> Iterator[bytes]:
        """Encrypt with the key of that ID or, if that is empty, with the first key."""
        return self._run("--encrypt", self._chosen(name, id)[:1], plain)

    def decrypted(self, name: str, id: str, sealed: Iterable[bytes]) -> Iterator[bytes]:
        """Decrypt the object `name` with the key of that ID or, if that is empty, with any key.

        Raises `Damaged` only if the key is certainly the right one, and age works with it.
        """
        identities, opened = self._chosen(name, id), False
        try:
            for piece in self._run("--decrypt", identities, sealed):
                opened = True
                yield piece
        except programs.Failed as error:
            self.try_out(key_id(identities[0]))
            if id or opened:
                raise Damaged(f"it cannot be decrypted ({error.cause})") from None
            tried = ", ".join(map(key_id, identities))
            raise MissingKey(
                f"{name} does not open with the key {tried} ({error.cause}). If it was encrypted "
                f"with another, {self.remedy}"
            ) from None

    def try_out(self, id: str) -> None:
        """Raise unless this computer can encrypt and decrypt with that key."""
        identity = self._chosen("a new backup", id)
        sealed = b"".join(self._run("--encrypt", identity, [_SAMPLE]))
        if b"".join(self._run("--decrypt", identity, [sealed])) != _SAMPLE:
            raise ProgramError(f"{self.program()} does not give back what it has encrypted")

    def _chosen(self, name: str, id: str) -> list[str]:
        held = self.identities()
        found = [identity for identity in held if id in ("", key_id(identity))]
        if not found:
            others = f", and not {' or '.join(map(key_id, held))}" if held else ""
            which = f"the encryption key {id}" if id else "an encryption key"
            raise MissingKey(f"{name} needs {which}{others}: {self.remedy}")
        return found

    def _run(self, mode: str, identities: list[str], stream: Iterable[bytes]) -> Iterator[bytes]:
        with self._started(mode, identities) as age, ThreadPoolExecutor(1) as thread:
            assert age.stdin and age.stdout and age.stderr
            feeding = thread.submit(_feed, stream, age.stdin)
            try:
                while piece := age.stdout.read(_PIECE):
                    yield piece
                complaint = age.stderr.read().decode(errors="replace")
                age.wait()
            finally:
                age.kill()
            # If the input failed, age saw only an early end, and its own verdict means nothing.
            feeding.result()
        if age.returncode < 0:
            raise ProgramError(f"age was killed by signal {-age.returncode}")
        if age.returncode:
            raise programs.Failed("age", complaint.partition("\n")[0].removeprefix("age: error: "))

    def _started(self, mode: str, identities: list[str]) -> subprocess.Popen[bytes]:
        """Start age. It gets the identities through a pipe, so that they are in no file."""
        program, (keys, writing) = self.program(), os.pipe()
        with open(writing, "w") as pipe:
            pipe.write("\n".join(identities))
        try:
            return subprocess.Popen(
                [program, mode, "--identity", f"/dev/fd/{keys}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[keys],
                env=programs.environment(),
            )
        except OSError as error:
            raise ProgramError(f"age cannot be run: {error}") from None
        finally:
            os.close(keys)


def _feed(stream: Iterable[bytes], pipe: IO[bytes]) -> None:
    with contextlib.suppress(BrokenPipeError), pipe:  # age has stopped reading, and says why.
        pipe.writelines(stream)
