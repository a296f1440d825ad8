import pytest

from rayplex.core.quantities import cpus, seconds, size


@pytest.mark.parametrize(
    ("parse", "texts", "value"),
    [
        (size, ["2Gi", "2 GiB", "2gib", "2048Mi", "2147483648"], 2**31),
        (size, ["2GB", "2G", "2 gb", "2000M"], 2 * 10**9),
        (cpus, ["500m", "0.5", " .5 "], 0.5),
        (seconds, ["5400", "90m", "90 min", "1.5h", "1h30m", "1 Hour 30 minutes", "1:30:00"], 5400),
    ],
)
def test_amounts_as_people_type_them(parse, texts, value):
    assert {parse(text) for text in texts} == {value}


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (size, "500m"),
        (size, "2 gigs"),
        (size, "-1"),
        (cpus, "1,5"),
        (cpus, "nan"),
        (seconds, "10:00"),
        (seconds, "5ms"),
        (seconds, "1h30"),
        (seconds, ""),
    ],
)
def test_what_is_ambiguous_or_unreadable_is_refused(parse, text):
    with pytest.raises(ValueError, match="such as"):
        parse(text)
