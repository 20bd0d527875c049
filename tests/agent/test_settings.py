import pytest
from hypothesis import given
from hypothesis import strategies as st

import expanded
from condor_memwatch.agent.settings import Settings, parse


@pytest.mark.parametrize(
    "text", ["1024", "1024 MB", "1G", "1.0 GiB", "1024  # for GPFS", "12.5%", "12.5 % # of RAM"]
)
def test_sizes_as_people_type_them(text):
    assert parse({"MEMWATCH_RESERVE_MIB": text}, 8192) == (Settings(reserve_mib=1024), [])


@pytest.mark.parametrize(
    ("macro", "text"),
    [
        ("RESERVE_MIB", "-1"),
        ("RESERVE_MIB", "5000"),
        ("RESERVE_MIB", "1,024"),
        ("STALE_S", "0"),
        ("STALE_S", "nan"),
        ("PUBLISH_ONLY", "ture"),
        ("TEXTFILE", "x.prom"),
        ("RESERVE", "1"),
        ("RESERVE_MIB", "51%"),
        ("ALLOWANCE_MIB", "101%"),
        ("STALE_S", "9%"),
        ("RESERVE_MIB", "%"),
        ("RESERVE_MIB", "2,5%"),
    ],
)
def test_a_bad_value_is_named_and_ignored(macro, text):
    chosen, [complaint] = parse(expanded.macros(f"MEMWATCH_{macro} = {text}"), 8192)
    assert chosen == Settings() and complaint.startswith(f"MEMWATCH_{macro} ")


@pytest.mark.parametrize(("ram_mib", "reserve_mib"), [(4096, 81), (1 << 20, 20971)])
def test_one_share_suits_a_desktop_and_a_large_node(ram_mib, reserve_mib):
    typed = {"MEMWATCH_RESERVE_MIB": "2%", "MEMWATCH_ALLOWANCE_MIB": "100%"}
    assert parse(typed, ram_mib) == (Settings(reserve_mib=reserve_mib, allowance_mib=ram_mib), [])
    assert parse({"MEMWATCH_RESERVE_MIB": "50%"}, ram_mib + 1)[0].reserve_mib == ram_mib // 2


def test_a_share_of_an_unknown_size_is_named_and_ignored():
    chosen, [complaint] = parse({"MEMWATCH_RESERVE_MIB": "2%"})
    assert chosen == Settings() and "RAM is unknown" in complaint


@given(st.sampled_from(Settings._fields), st.text(min_size=1))
def test_no_text_raises_or_changes_another_setting(field, text):
    chosen, _ = parse({f"MEMWATCH_{field.upper()}": text}, 8192)
    assert chosen._replace(**{field: getattr(Settings(), field)}) == Settings()
