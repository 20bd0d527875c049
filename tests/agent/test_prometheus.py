from agent.world import World, metrics
from condor_memwatch import __version__


def test_the_ledger_and_the_mode(tmp_path):
    World(textfile=tmp_path / "m.prom").leave(500).run(30)
    found = metrics(tmp_path / "m.prom")
    sizes = [found[f"{name}_bytes"] / 2**20 for name in ("ram", "promised", "jobs", "headroom")]
    assert sizes == [2048, 4 * 256, 4 * 240, 500 + 4 * 240 - 256 - 4 * 256]
    assert [found[f'mode{{mode="{m}"}}'] for m in ("publish-only", "gate", "shed")] == [0, 1, 0]
    assert found[f'build_info{{version="{__version__}"}}'] == 1


def test_a_new_hook_neither_loses_nor_repeats_an_incident_or_a_shed_job(tmp_path):
    def counts():
        found = metrics(tmp_path / "m.prom")
        world.restart_hook()
        return found["incidents_total"], found["shed_jobs_total"]

    (tmp_path / "m.prom").write_bytes(b"\xff condor_memwatch_incidents_total x\n")
    world = World(shed="true", answer_s=1, textfile=tmp_path / "m.prom").run(30)
    assert counts() == (0, 0)
    shed = len(world.run(5).grow("matlab", 1100, 50).run(60).victims())
    assert counts() == (1, shed) and shed > 0
    world.run(30)
    assert counts() == (1, shed)
    del world.outsiders["matlab"]
    world.run(700).leave(200).run(5)
    assert counts() == (2, shed)


def test_a_new_hook_on_a_short_node_does_not_count_the_incident_again(tmp_path):
    world = World(8192, answer_s=3, textfile=tmp_path / "m.prom").leave(3700)
    world.run(20).restart_hook().run(20)
    assert metrics(tmp_path / "m.prom")["incidents_total"] == 1


def test_a_file_that_cannot_be_written_is_reported_and_stops_nothing():
    world = World(textfile="/nonexistent/x.prom").run(3)
    assert world.times_s("cannot write MEMWATCH_TEXTFILE") and world.verdict.state == "healthy"
