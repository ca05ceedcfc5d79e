import pytest
from cryptography import x509

from etcd_bootstrap.etcd import der
from tests.support.pki import Authority


def test_serials_are_read_as_a_library_reads_them():
    pems = [Authority().issue("leaf").cert for _ in range(20)]
    parsed = (x509.load_pem_x509_certificate(pem.encode()) for pem in pems)
    assert der.serials("".join(pems)) == [f"{cert.serial_number:x}" for cert in parsed]


@pytest.mark.parametrize("numbers", [[], [1, 0x7F, 0x80, 0xFF, 2**159], range(1, 5000)], ids=len)
def test_a_library_reads_the_revocation_list(numbers):
    listed = x509.load_der_x509_crl(der.revocation_list(f"{number:x}" for number in numbers))
    assert sorted(entry.serial_number for entry in listed) == list(numbers)
