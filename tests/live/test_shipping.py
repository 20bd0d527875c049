"""The README's install and the demo, on real daemons."""

import re

import demo
from testbed import roots


def test_the_readmes_install_under_a_running_pool(pool):
    readme = (roots.CHECKOUT / "README.md").read_text()
    commands = re.search(r"## Install on a node.*?```sh\n(.*?)```", readme, re.DOTALL)[1]
    roots.copy_of_checkout(pool.share)
    # The pool has no network, so pip gets its wheels from folders.
    roots.pip("download", "-d", pool.share / "wheels", "setuptools")
    offline = "export PIP_NO_INDEX=1 PIP_FIND_LINKS='/wheels /share/wheels'"
    pool.run("rm -r /opt/memwatch /usr/local/bin/condor_memwatch")
    pool.start(available=3700, plugin=False)
    pool.run(f'set -e; {offline}; sudo() {{ "$@"; }}; cd /share/source\n{commands}')
    pool.submit(count=8)
    pool.expect_starts(3)


def test_the_demo(capsys):
    demo.main()
    shown = capsys.readouterr().out
    assert "8 of 8 jobs started" in shown and "3 of 8 jobs started" in shown
