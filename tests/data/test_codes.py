"""A column of hashes or tickets is text, though some of its cells read as numbers."""

from pathlib import Path

import pytest

import nnvet
from nnvet.data.reading import text

DIGITS = [f"{n * 7919:07}" for n in range(1, 30)]


def table(cells):
    return "id,score\n" + "".join(f"{cell},{n % 7}.5\n" for n, cell in enumerate(cells))


@pytest.mark.parametrize(
    "cells",
    [
        ["31e9407", "a0f31bc", "0012345", "a2e6f17", "b00c1d2"],
        ["INF-12", "INF", "OPS-7", "Infinity", "1e999", "NAN-3", "DEV-1"],
        [*DIGITS, "PC 17599", "A/5 21171", "STON/O2. 3101282", "LINE"],
        [*DIGITS, "C536379", "85123A"],
        [*DIGITS, "12345ab", "99f0123"],
        [*DIGITS, "31e9407"],
        ["12E45", "13E07", "12345", "27E19"],
    ],
    ids=lambda cells: cells[-1],
)
def test_codes_are_no_fault_and_load_as_they_are_spelt(cells, data, write):
    file = write("a.csv", table(cells))

    outcome = data(file)

    assert (outcome.codes, outcome.columns["id"]["type"]) == ([], "text")
    assert outcome.columns["id"]["infinite"] == 0
    assert nnvet.load_data(file)["id"].tolist() == cells


def test_codes_keep_their_spelling_where_the_first_letter_comes_late(write, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 500)
    cells = [*DIGITS * 50, "C536379", "C536383"]

    assert nnvet.load_data(write("a.csv", table(cells)))["id"].tolist() == cells


@pytest.mark.parametrize(
    ("odd", "code"),
    [
        (["12kg", "15kg"], "text-in-numbers"),
        (["12 W", "16GB"], "text-in-numbers"),
        (["1O5", "2l0"], "text-in-numbers"),
        (["about 12", "ca. 15"], "text-in-numbers"),
        (["x1", "x1"], "text-in-numbers"),
        (["2.5", "A12", "B13"], "text-in-numbers"),
        (["inf"], "infinite-values"),
        (["1e999"], "infinite-values"),
    ],
    ids=str,
)
def test_faults_among_whole_numbers_are_still_errors(odd, code, data, write):
    outcome = data(write("a.csv", table([*DIGITS, *odd])))

    assert (outcome.status, outcome.codes) == (1, [code])


def test_a_contract_can_say_that_a_column_is_text(data, write):
    cells = [*DIGITS, "12b"]
    file = write("a.csv", table(cells))
    remedy = data(file).first["fix"]
    write("a.contract.toml", "[columns]\nid = { text = true }\nscore = {}\n")

    assert "text = true" in remedy
    assert data(file).codes == []
    assert nnvet.load_data(file)["id"].tolist() == cells


def test_a_draft_keeps_codes_as_text_in_a_file_where_all_are_digits(data, write):
    data(write("a.csv", table([*DIGITS, "C1234", "C1235"])), "--init", "--contract", "c.toml")

    assert "id = { text = true }" in Path("c.toml").read_text()
    assert nnvet.load_data(write("b.csv", table(DIGITS)), "c.toml")["id"].tolist() == DIGITS
