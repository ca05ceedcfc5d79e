from cryptography import x509

from pulumi_etcd.local.certificates import issue
from tests.support.pki import Authority

MADE = {"common_name": "ca", "hours": 100}


def requests(ca=MADE, **serials):
    leaf = {"issuer": "ca", "hosts": ["127.0.0.1"], "usages": ["client_auth"], "hours": 1}
    leaves = {n: {**leaf, "common_name": n, "serial": serial} for n, serial in serials.items()}
    return {"cas": {"ca": ca}, "leaves": leaves}


def chain(made):
    return x509.load_pem_x509_certificates(made["cert"].encode())


def test_only_what_has_changed_is_issued_again():
    first = issue(requests(a="1", b="1", gone="1"), {})
    second = issue(requests(a="1", b="2"), first)
    assert second["cas"] == first["cas"]
    assert second["leaves"]["a"] == first["leaves"]["a"]
    assert second["leaves"]["b"]["cert"] != first["leaves"]["b"]["cert"]
    assert second["leaves"]["b"]["key"] == first["leaves"]["b"]["key"]
    assert "gone" not in second["leaves"]


def test_a_ca_with_a_new_lifetime_still_vouches_for_its_old_leaves():
    first = issue(requests(a="1"), {})
    second = issue(requests({**MADE, "hours": 200}, a="1"), first)
    (old,), (new,) = chain(first["cas"]["ca"]), chain(second["cas"]["ca"])
    assert new.not_valid_after_utc > old.not_valid_after_utc
    chain(first["leaves"]["a"])[0].verify_directly_issued_by(new)


def test_a_leaf_from_the_users_intermediate_carries_it():
    root = Authority("root")
    middle = Authority("middle", root)
    made = issue(requests({"cert": middle.cert + root.cert, "key": middle.key}, a="1"), {})
    leaf, carried = chain(made["leaves"]["a"])
    leaf.verify_directly_issued_by(carried)
    carried.verify_directly_issued_by(chain(vars(root))[0])
