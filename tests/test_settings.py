import pytest
from hypothesis import given
from hypothesis import strategies as st

from condor_memwatch.settings import Settings, parse


@pytest.mark.parametrize("text", ["1024", "1024 MB", "1G", "1.0 GiB", "1024  # for GPFS"])
def test_sizes_as_people_type_them(text):
    assert parse({"MEMWATCH_RESERVE_MIB": text}, 8192) == (Settings(reserve_mib=1024), [])


@pytest.mark.parametrize(
    ("macro", "text"),
    [
        ("RESERVE_MIB", "-1"), ("RESERVE_MIB", "5000"), ("RESERVE_MIB", "1,024"),
        ("STALE_S", "0"), ("STALE_S", "nan"), ("PUBLISH_ONLY", "ture"), ("TEXTFILE", "x.prom"),
        ("RESERVE", "1"),
    ],
)  # fmt: skip
def test_a_bad_value_is_named_and_ignored(macro, text):
    chosen, [complaint] = parse({f"MEMWATCH_{macro}": text}, 8192)
    assert chosen == Settings() and complaint.startswith(f"MEMWATCH_{macro} ")


@given(st.sampled_from(Settings._fields), st.text(min_size=1))
def test_no_text_raises_or_changes_another_setting(field, text):
    chosen, _ = parse({f"MEMWATCH_{field.upper()}": text}, 8192)
    assert chosen._replace(**{field: getattr(Settings(), field)}) == Settings()
