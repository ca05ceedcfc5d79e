import pytest

from etcd_bootstrap.agent import order


def test_an_order_takes_one_boot_file(tmp_path, capsys):
    with pytest.raises(SystemExit):
        order.main([f"--boot={tmp_path}/a", f"--boot={tmp_path}/b", "pause"])
    assert "--boot is given twice" in capsys.readouterr().err


def test_every_member_that_is_gone_is_kept():
    assert order._parser().parse_args(["restore", "--gone=a", "--gone=b"]).gone == ["a", "b"]
