"""What the packages hold. live/test_shipping.py installs the .deb."""

import sys

from testbed.roots import CHECKOUT, quietly


def test_the_rpm_holds_what_the_deb_does_and_keeps_local_settings(tmp_path):
    quietly("env", f"PYTHON={sys.executable}", CHECKOUT / "packaging/build", tmp_path)
    [deb], [rpm] = tmp_path.glob("*.deb"), tmp_path.glob("*.rpm")
    listing = quietly("dpkg-deb", "--contents", deb).splitlines()
    in_deb = {line.split()[5][1:] for line in listing if line[0] != "d"}
    query = "[%{FILEMODES:perms} %{FILEUSERNAME} %{FILENAMES} %{FILEFLAGS:fflags}\n]"
    rows = [line.split() for line in quietly("rpm", "-qp", "--qf", query, rpm).splitlines()]
    assert {row[2] for row in rows if row[0][0] != "d"} == in_deb
    assert ["-rw-r--r--", "root", "/etc/condor/config.d/99-memwatch.conf", "cn"] in rows
    assert ["-rwxr-xr-x", "root", "/usr/bin/condor_memwatch"] in rows
    scripts = quietly("rpm", "-qp", "--scripts", rpm)
    assert "condor_memwatch install" in scripts and "condor_memwatch uninstall" in scripts
    assert "python3-condor" in quietly("rpm", "-qp", "--requires", rpm)
