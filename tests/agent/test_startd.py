"""Scripts stand in for HTCondor's tools, and print what the real ones do."""

import pytest

from condor_memwatch.agent.config import Config
from condor_memwatch.agent.errands import in_thread
from condor_memwatch.agent.startd import JobName, Offer, Slot, Startd
from condor_memwatch.agent.tools import Tools
from condor_memwatch.errors import MemwatchError
from testbed.pool import wait_until

COLUMNS = (
    "Name|SlotID|TotalSlotMemory|DynamicSlot is true|BackfillSlot is true|"
    "PartitionableSlot is true|TotalMemory|DetectedMemory|int(TotalSlotCpus ?: 1)"
)
NO_LENDING = "false\tfalse\t=\tfalse\tfalse"
LISTING = f"""\
gpu-slot2@pilot@node\t2\t2048\tfalse\tfalse\tfalse\t16384\t8192\t1\t=\t=\t=\t\
false\t{NO_LENDING}\tfalse\ttrue\tfalse
slot1@node\t1\t4096\tfalse\tfalse\ttrue\t16384\t8192\t6\t=\t=\t=\t\
false\tfalse\tfalse\t=MY.Cpus > 0\ttrue\ttrue\tfalse\tfalse\tfalse
slot1_1@node\t1\t1024\ttrue\tfalse\tfalse\t16384\t8192\t2\t=7.1\t=A Lee@ap\t=ap#7.1#9\t\
true\ttrue\ttrue\t=\tfalse\tfalse\ttrue\tfalse\tfalse
slot3@node\t3\t5000\tfalse\ttrue\tfalse\t16384\t8192\t1\t=\t=\t=\t\
false\t{NO_LENDING}\tfalse\tfalse\ttrue
"""


@pytest.fixture
def tools(tmp_path):
    def having(tool, script):
        (tmp_path / tool).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / tool).chmod(0o755)
        return Tools(str(tmp_path))

    return having


@pytest.fixture
def macros(tmp_path):
    (tmp_path / "address").write_text("<127.0.0.1:9>\n$CondorVersion$\n")
    return {"STARTD_ADDRESS_FILE": str(tmp_path / "address"), "DETECTED_MEMORY": "8192"}


@pytest.mark.parametrize(
    ("memory", "overcommit"), [("8192", (0, 2)), ("", (0, 2)), ("16384", (16384, 1))]
)
def test_the_slot_listing(tools, macros, memory, overcommit):
    asked = f"-direct|<127.0.0.1:9>|-af:t|{COLUMNS}"
    tool = tools("condor_status", f"IFS='|'; case \"$*\" in '{asked}|'*) printf '{LISTING}'; esac")
    slots = Startd(tool, Config({**macros, "MEMORY": memory}), in_thread).list_slots(())
    lender = {"limits": "MY.Cpus > 0", "lists_loans": True, "has_borrowing_rule": True}
    assert list(slots.by_name.values()) == [
        Slot("slot1", 4096, is_partitionable=True, cpus=6, **lender),
        Slot(
            "slot1_1",
            1024,
            2,
            is_dynamic=True,
            is_parallel=True,
            is_evicting=True,
            is_borrower=True,
            has_begun=True,
            job=JobName("7.1", "A Lee@ap", "ap#7.1#9"),
        ),
        Slot("gpu-slot2", 2048, number=2, lacks_gate=True),
        Slot("slot3", 5000, is_backfill=True, is_closed=True, number=3),
    ]
    assert slots.offer == Offer(4096 + 2048, *overcommit)
    assert [slot.name for slot in slots.fixed] == ["slot1", "gpu-slot2", "slot3"]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("true", "lists no slots"),
        ("echo 'Error: no\n way' >&2; false", "failed: Error: no way$"),
        (f"printf 'my {LISTING}'", "has a space, colon"),
        (f"printf '{LISTING * 2}'", "the same name"),
    ],
)
def test_a_failed_listing_names_its_cause(tools, macros, script, message):
    with pytest.raises(MemwatchError, match=message):
        Startd(tools("condor_status", script), Config(macros), in_thread).list_slots(())


def test_a_macro_of_several_lines(tools):
    dump = "START @=end\n   (a // b\n   = c\n   )\n@end\nOWN = (a\nb == c)\nLOCK = /all\n# end\n"
    found = tools("condor_config_val", f"printf '{dump}'").macros(".*")
    assert found == {"START": "(a // b\n   = c\n   )", "OWN": "(a\nb == c)", "LOCK": "/all"}


def test_the_startds_own_macros_win(tools):
    dump = "# Configuration\nSTARTD.LOCK = /own\nLOCK = /all\nmemwatch_pss = true \nEXECUTE = \n"
    found = tools("condor_config_val", f"printf '{dump}'").macros(".*")
    assert found == {"STARTD.LOCK": "/own", "LOCK": "/own", "MEMWATCH_PSS": "true", "EXECUTE": ""}


def test_a_slow_push_is_left_to_finish_and_one_more_follows(tools, macros, tmp_path):
    script = (
        f"cat >/dev/null; until [ -e {tmp_path}/go ]; do sleep 0.01; done; echo >>{tmp_path}/done"
    )
    tool = Startd(tools("condor_update_machine_ad", script), Config(macros), in_thread)
    for _ in range(3):
        tool.push(0)
    (tmp_path / "go").touch()
    (tmp_path / "done").touch()
    wait_until(
        lambda: tool.resume_push(0) or (tmp_path / "done").read_text() == "\n\n", interval=0.02
    )
    assert not tool.push_failure
