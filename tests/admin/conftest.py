import json

import classad2
import pytest

from condor_memwatch.cli import arguments, pool
from condor_memwatch.condor.daemons import Daemons


@pytest.fixture
def show(monkeypatch, capsys):
    """Runs `pool` on these ads. The live tests prove what a real collector makes of its queries."""

    def run(ads, *typed):
        def slots(_, constraint, __):
            condition = classad2.ExprTree(constraint)
            return [ad for ad in ads if condition.eval(ad) is True]

        monkeypatch.setattr(Daemons, "slots", slots)
        pool.run(arguments.parser().parse_args(["pool", *typed]))
        shown = capsys.readouterr().out
        return json.loads(shown) if "--json" in typed else shown

    return run
