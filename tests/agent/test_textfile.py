from condor_memwatch import __version__
from condor_memwatch.agent.textfile import Textfile
from decide.world import World


def metrics_after(world, path):
    """A new hook writes the file for each decision that the world has made since the last call."""
    output = Textfile(world.settings._replace(textfile=str(path)))
    while world.decisions:
        assert not output(world.decisions.pop(0)).problem
    lines = (line.split() for line in path.read_text().splitlines() if line[0] != "#")
    return {name.removeprefix("condor_memwatch_"): float(value) for name, value in lines}


def test_the_ledger_and_the_mode(tmp_path):
    found = metrics_after(World().leave(500).run(30), tmp_path / "m.prom")
    sizes = [found[f"{name}_bytes"] / 2**20 for name in ("ram", "promised", "jobs", "headroom")]
    assert sizes == [2048, 4 * 256, 4 * 240, 500 + 4 * 240 - 256 - 4 * 256]
    assert [found[f'mode{{mode="{m}"}}'] for m in ("publish-only", "gate", "shed")] == [0, 1, 0]
    assert found[f'build_info{{version="{__version__}"}}'] == 1


def test_a_new_hook_neither_loses_nor_repeats_an_incident_or_a_shed_job(tmp_path):
    def counts():
        found = metrics_after(world, tmp_path / "m.prom")
        return found["incidents_total"], found["shed_jobs_total"]

    (tmp_path / "m.prom").write_bytes(b"\xff condor_memwatch_incidents_total x\n")
    world = World(shed="true").run(30)
    assert counts() == (0, 0)
    shed = len(world.grow("matlab", 1100, 50).run(60).victims())
    assert counts() == (1, shed) and shed > 0
    world.run(30)
    assert counts() == (1, shed)
    del world.outsiders["matlab"]
    world.run(700).leave(200).run(5)
    assert counts() == (2, shed)
