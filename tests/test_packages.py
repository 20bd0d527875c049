"""What the packages hold and ask for. live/test_packages.py installs them."""

import configparser
import re
import sys

import pytest

from condor_memwatch.admin import choices
from testbed.roots import CHECKOUT, quietly

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    quietly("env", f"PYTHON={sys.executable}", CHECKOUT / "packaging/build", folder)
    return next(folder.glob("*.deb")), next(folder.glob("*.rpm"))


def test_the_rpm_holds_what_the_deb_does_and_keeps_local_settings(packages):
    deb, rpm = packages
    listing = quietly("dpkg-deb", "--contents", deb).replace("vendor-completions", "site-functions")
    in_deb = {line.split()[5][1:] for line in listing.splitlines() if line[0] != "d"}
    query = "[%{FILEMODES:perms} %{FILEUSERNAME} %{FILENAMES} %{FILEFLAGS:fflags}\n]"
    rows = [line.split() for line in quietly("rpm", "-qp", "--qf", query, rpm).splitlines()]
    in_rpm = {row[2] for row in rows if row[0][0] != "d" and row[3:] != ["g"]}
    assert in_rpm == {path for path in in_deb if not re.search("lintian|changelog", path)}
    assert ["-rw-r--r--", "root", "/etc/condor/config.d/99-memwatch.conf", "cn"] in rows
    assert ["-rw-r--r--", "root", "/etc/condor/config.d/zz-memwatch.gate.conf"] in rows
    assert ["-rwxr-xr-x", "root", "/usr/bin/condor_memwatch"] in rows


def test_both_ask_for_the_versions_that_are_tested(packages):
    setup = configparser.ConfigParser()
    setup.read(CHECKOUT / "setup.cfg")
    in_deb = re.sub("[()]", "", quietly("dpkg-deb", "--field", packages[0], "Depends").strip())
    in_rpm = quietly("rpm", "-qp", "--requires", packages[1]).splitlines()
    for name, oldest in re.findall(r"(\w+)==(.*)", setup["options.extras_require"]["oldest"]):
        least = re.sub(r"(\.0)+$", "", oldest)
        assert f"{name}>={least}" in setup["options"]["install_requires"].split()
        assert f"python3-{name} >= {least}" in set(in_deb.split(", ")) & set(in_rpm)


def test_lintian_and_rpmlint_find_only_what_is_explained(packages):
    deb, rpm = packages
    assert quietly("lintian", "--allow-root", "--pedantic", "--fail-on", "warning,error", deb) == ""
    exceptions = CHECKOUT / "packaging/rpm/condor-memwatch.rpmlintrc"
    assert "0 errors, 0 warnings" in quietly("rpmlint", "-r", exceptions, rpm)


def test_an_upgrade_saves_the_settings_in_the_files_that_it_replaces(tmp_path):
    script = (CHECKOUT / "packaging/keep-settings").read_text()
    run = ("sh", "-c", script.replace("cd /etc/condor/config.d", f"cd '{tmp_path}'"))
    shipped = (CHECKOUT / "condor_config.d/zz-memwatch.conf").read_bytes()
    (tmp_path / "zz-memwatch.conf").write_bytes(shipped)
    assert quietly(*run) == "" and len(list(tmp_path.iterdir())) == 1

    typed = b"  memwatch_textfile=/m\xe9t\\nrics/x.prom\r\n"
    pss = choices.text({choices.PSS: "true"})
    (tmp_path / "zz-memwatch.conf").write_bytes(shipped + pss.encode() + typed)
    assert "99-memwatch.kept.conf" in quietly(*run)
    assert (tmp_path / "99-memwatch.kept.conf").read_bytes() == typed
    assert (tmp_path / choices.FILE).read_text() == pss
