"""age identities, and stores that the real `age` program opens with them."""

import hashlib

import bech32

from etcd_bootstrap.archive import age_program
from etcd_bootstrap.archive.encryption import Keyring
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.formats.encoding import Encoding, key_id
from etcd_bootstrap.formats.store_keys import AGE
from tools.age import age


def identity(name):
    groups = bech32.convertbits(hashlib.sha256(name.encode()).digest(), 8, 5)
    return bech32.bech32_encode("age-secret-key-", groups).upper()


OLD, NEW = identity("old"), identity("new")


def under(identity):
    return Encoding(compressed=True, key_id=key_id(identity))


def opened(store, *identities):
    return Archive(store, Keyring(lambda: identities, age))


def key_file(folder, *identities):
    """As `age-keygen` writes one."""
    lines = (f"# created: 2027-01-01T00:00:00Z\n# public key: age1x\n{one}\n" for one in identities)
    (folder / "keys.txt").write_text("".join(lines))
    return folder / "keys.txt"


def put_program(store):
    """As `pulumi up` does."""
    store.write(AGE + age_program.checksum_here(), age().read_bytes())


def assert_all_encrypted(store, secret):
    """Every object that can hold keys and values is age's, and no object at all has the secret."""
    holders = ("backups/", "members/log/", "members/set-aside/", "seed/")
    entries = [e for e in store.entries("") if not e.key.endswith(".hash")]
    assert any(entry.key.startswith(holders) for entry in entries)
    for key in (entry.key for entry in entries):
        if stored := store.read(key):  # It may have been merged meanwhile.
            assert stored.data.startswith(b"age-encryption.org/v1") == key.startswith(holders), key
            assert secret not in stored.data and OLD.encode() not in stored.data, key
