"""The manual's tables say what the code does."""

import re

import pytest

from agent.world import World
from condor_memwatch import attributes
from condor_memwatch.admin import causes, nodes, survey
from condor_memwatch.agent import settings
from condor_memwatch.jobs import submitfile
from testbed.roots import CHECKOUT

PAGES = [
    CHECKOUT / "README.md",
    CHECKOUT / "CHANGELOG.md",
    *sorted((CHECKOUT / "docs").glob("*.md")),
]


def table(page, heading):
    text = (CHECKOUT / page).read_text().split(f"\n| {heading}")[1].split("\n\n")[0]
    rows = text.split("---|\n")[1].strip().split("\n")
    return [tuple(cell.strip() for cell in row.split("|")[1:-1]) for row in rows]


def first_column(page, heading):
    return [name for row in table(page, heading) for name in re.findall(r"`(.*?)`", row[0])]


def test_machine_attributes():
    expected = [(f"`{a.name}`", a.unit, a.meaning) for a in attributes.MACHINE]
    assert table("docs/reference.md", "attribute | unit | meaning |\n") == expected


def test_job_attributes():
    expected = [(f"`{a.name}`", a.unit, a.meaning, f"`{key}`") for key, a in attributes.JOB.items()]
    assert table("docs/reference.md", "attribute | unit | meaning | key") == expected


def test_faulty_versions():
    config = (CHECKOUT / "condor_config.d/zz-memwatch.versions.conf").read_text()
    tests = (config.split(f"{name}_TEST")[1] for name in ("NO_PUSH", "GATE_LAGS", "UNCHECKED"))
    expected = [", ".join(map(" to ".join, re.findall(r'"(.*?)", "(.*?)"', t))) for t in tests]
    page = " ".join((CHECKOUT / "docs/gate.md").read_text().split())
    assert re.findall(r"\*\*, in (2.*?)\. ", page) == expected


def test_settings_and_their_defaults():
    defaults = [
        (settings.PREFIX + field.upper(), "" if value is None else str(value).lower())
        for field, value in settings.Settings()._asdict().items()
    ]
    rows = table("docs/reference.md", "macro |")
    assert [(macro.strip("`"), default.strip("`")) for macro, default, _ in rows] == defaults
    config = (CHECKOUT / "condor_config.d/99-memwatch.conf").read_text()
    assert re.findall(r"(?m)^#(\w+) = ?(.*)$", config) == defaults


def test_causes_statuses_and_metrics(tmp_path):
    assert first_column("docs/users.md", "cause |") == list(causes.ORDER) == list(survey.NEXT_STEPS)
    assert first_column("docs/admins.md", "status |") == list(nodes.WORST_FIRST)
    world = World(jobs=1, textfile=tmp_path / "m.prom").leave(900)
    world.more = dict.fromkeys((a.reading for a in attributes.MACHINE if a.reading), 0)
    del world.more["available_mib"], world.more["oom_kills"]
    world.run(1)
    text = (tmp_path / "m.prom").read_text()
    assert first_column("docs/reference.md", "metric") == re.findall(
        r"TYPE condor_memwatch_(\w+)", text
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_both_forms_of_retries():
    page = (CHECKOUT / "docs/users.md").read_text()
    for form in (submitfile.lines, submitfile.lines_for_older_pools):
        assert "\n".join(["```", *form([1024, 4096, 8192]), "```"]) in page
