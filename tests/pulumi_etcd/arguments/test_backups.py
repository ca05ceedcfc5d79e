import pytest

from pulumi_etcd.arguments import age_keys
from pulumi_etcd.arguments.args import MachineArgs
from pulumi_etcd.arguments.reader import ArgumentError
from pulumi_etcd.arguments.spec import read_spec
from tests.support.encryption import NEW, OLD, key_file
from tests.support.outputs import resolve

LOGIN = {"access_key": "id", "secret_key": "hidden"}


def secrets(**backups):
    return read_spec("main", {"backups": backups}, MachineArgs)[0].backup_secrets


@pytest.mark.parametrize(
    "saved",
    [
        str,
        str.lower,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: f"\ufeff{text}",
        lambda text: text.replace("AGE-", "\n  AGE-").rstrip(),
    ],
)
def test_a_key_file_gives_the_same_keys_however_it_was_saved(tmp_path, saved):
    assert age_keys.identities(saved(key_file(tmp_path, NEW, OLD).read_text())) == [NEW, OLD]


def test_the_keys_keep_their_order_and_one_that_is_repeated_counts_once():
    given = [NEW, f"{OLD}\n{NEW}\n"]
    assert resolve(lambda: secrets(encryption_keys=given).encryption_keys) == [NEW, OLD]


@pytest.mark.parametrize(
    ("backups", "message"),
    [
        ({"encryption_keys": ["age1hidden"]}, "encryption_keys.* is a public key"),
        ({"encryption_keys": ["a hidden passphrase"]}, "is not an X25519 identity.*age-keygen"),
        ({"encryption_keys": [f"{OLD[:-6]}HIDDEN"]}, "is cut short or mistyped"),
        ({"encryption_keys": ["# hidden"]}, "holds no key"),
        ({"encryption_keys": [{"key": "hidden"}]}, "must be text"),
        ({"copy_credentials": LOGIN}, "copy_to is required"),
        ({"copy_credentials": LOGIN, "copy_to": "file:///copy"}, "is a folder, which takes no key"),
        ({"copy_credentials": "id:hidden", "copy_to": "gs://copy"}, "must be a mapping"),
        ({"copy_credentials": {"secret_key": "hidden"}, "copy_to": "gs://copy"}, "access_key is"),
        ({"copy_credentials": {**LOGIN, "access_key": "hid\nden"}, "copy_to": "gs://copy"}, "line"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_refused_by_name_and_no_secret_is_quoted(backups, message):
    with pytest.raises(ArgumentError, match=f"backups\\..*{message}") as refused:
        resolve(lambda: secrets(**backups).encryption_keys)
    assert "hidden" not in str(refused.value).lower()
