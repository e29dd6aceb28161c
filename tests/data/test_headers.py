"""A header of numbers is told from a first row of data, or the user is asked."""

import numpy as np
import pytest

import nnvet

RANDOM = np.random.default_rng(0)
FRACTIONS = RANDOM.uniform(1, 5, (30, 3)).round(2)
RATINGS = RANDOM.integers(0, 5, (30, 3))
THOUSANDS = RANDOM.integers(500, 5000, (30, 3))
YEARS = np.sort(RANDOM.integers(1900, 2020, (30, 3)))


def table(first, values):
    """A line `first` over as many columns of `values` as it has numbers, and names if it has."""
    cells = first.rpartition("\n")[2].split(",")
    named = not cells[0][:1].isdecimal()
    rows = (
        [f"land {n}"] * named + list(map(str, row[: len(cells) - named]))
        for n, row in enumerate(values.tolist())
    )
    return "\n".join([first, *map(",".join, rows), ""])


@pytest.mark.parametrize(
    ("first", "values"),
    [
        ("country,2019,2020,2021", FRACTIONS),
        ("country,2019,2020,2021", THOUSANDS),
        ("country,2019,2020", THOUSANDS),
        ("country,2021,2010,1990", RATINGS),
        ("country,2019", FRACTIONS),
        ("2019,2020,2021", FRACTIONS),
        (",2019,2020", FRACTIONS),
        ("Growth\n\ncountry,2019,2020", FRACTIONS),
        ("sample,400.5,402.5,404.5", FRACTIONS),
        ("model,32,64,128", FRACTIONS),
        ("0,1,2", FRACTIONS),
        ("0,1,2", THOUSANDS + 10_000),
        ("name,0,1,2", FRACTIONS),
    ],
)
def test_numbers_that_name_columns_are_the_header(first, values, write):
    loaded = nnvet.load_data(write("table.csv", table(first, values)))

    names = [name for name in loaded if name[0].isdecimal()]
    assert first.endswith(",".join(names))
    np.testing.assert_array_equal(loaded[names], values[:, : len(names)])


@pytest.mark.parametrize(
    ("first", "values"),
    [
        ("Ann,1984,2001,2019", YEARS),
        ("Ann,1984", YEARS),
        ("Ann,2000", THOUSANDS),
        ("0,0,0", FRACTIONS + 100),
        ("1,2,3", RATINGS),
        ("3,2,5", FRACTIONS),
        ("Ann,0,1", FRACTIONS - 1),
        ("0,1,2", np.arange(3, 93).reshape(30, 3)),
    ],
)
def test_a_first_row_like_the_others_is_data(first, values, data, write):
    assert data(write("table.csv", table(first, values))).report["rows"] == 31


@pytest.mark.parametrize(
    ("first", "values", "line", "other"),
    [
        ("user,101,57,333", RATINGS, 1, 0),
        ("0,1,2", RATINGS, 1, 0),
        ("country,1990,2015", THOUSANDS, 1, 0),
        ("Growth, yearly, in percent\ncountry,2019,2020", FRACTIONS, 2, 1),
    ],
)
def test_a_row_that_may_be_either_is_asked_about(first, values, line, other, data, write):
    file = write("table.csv", table(first, values))

    asked = data(file)

    assert asked.status == 2
    assert all(
        words in asked.text for words in (f"line {line}", f"--header {line}", f"--header {other}")
    )
    assert data(file, "--header", str(line)).report["rows"] == 30
    assert {len(one) for one in nnvet.load_data(file, header=other).values()} == {31}
