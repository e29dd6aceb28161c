"""What is particular to JSON Lines, archives, folders of Parquet files and workbooks."""

import zipfile
from datetime import date
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

import nnvet
from nnvet.data.reading import source


def test_json_keys_may_come_late_or_in_any_order(data, write, monkeypatch):
    monkeypatch.setattr(source, "BATCH_CELLS", 4)
    file = write(
        "a.jsonl",
        '\ufeff{"x": 1, "id": "007", "ok": true, "tokens": [1]}\r\n\r\n'
        '{"id": "31e9407", "x": "2.5", "ok": false}\r\n'
        '{"x": null, "id": "a", "ok": true, "late": 4}',
    )

    loaded = nnvet.load_data(file)

    expected = [[1, 1, np.nan], [2.5, 0, np.nan], [np.nan, 1, 4]]
    np.testing.assert_array_equal(loaded[["x", "ok", "late"]], expected)
    assert loaded["id"].tolist() == ["007", "31e9407", "a"]
    assert data(file).checks["other-columns"] == "not checked"


def test_json_strings_are_numbers_only_if_none_is_an_identifier(write):
    loaded = nnvet.load_data(write("a.jsonl", '{"x": "1.5", "id": "12"}\n{"x": "2", "id": "007"}'))

    assert (loaded["x"].tolist(), loaded["id"].tolist()) == ([1.5, 2], ["12", "007"])


def test_a_word_among_json_numbers_is_found(data, write):
    outcome = data(write("a.jsonl", '{"x": 1}\n{"x": "oops"}\n{"x": 3}\n'))

    assert outcome.first["evidence"] == {"columns": ["x"], "row": 2, "text": "oops"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"x": 1}\n\n{"x": 2,}\n', "line 3, column 9"),
        ('[{"x": 1}]', "line 1 is '[{"),
        ('{\n  "x": 1\n}\n', "one whole object on each line"),
        ("[" * 100_000, "line 1 is nested too deeply"),
    ],
    ids=range(4),
)
def test_a_line_that_is_no_json_object_is_named(content, cause, data, write):
    outcome = data(write("a.jsonl", content))

    assert (outcome.status, cause in outcome.text) == (2, True), outcome.text


def test_an_archive_of_two_tables_is_not_guessed_at(data):
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("train.csv", "x\n1\n")
        archive.writestr("test.csv", "x\n2\n")

    outcome = data("a.zip")

    assert (outcome.status, "train.csv and test.csv" in outcome.text) == (2, True)


def part(path, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pyarrow.table(columns), path)


def test_partitions_become_columns_and_other_files_are_passed_over(write):
    columns = {"x": [1.0, 2, 3], "rate": [0.5, 2.5, None], "site": ["a/b", "c d", "c d"]}
    parquet.write_to_dataset(pyarrow.table(columns), "runs", partition_cols=["rate", "site"])
    part("runs/_temporary/0/part-0.parquet", x=[9.0])
    for name in ("_SUCCESS", ".part-0.parquet.crc", "README.md", "LICENSE"):
        write(f"runs/{name}", "words")

    loaded = nnvet.load_data("runs")

    np.testing.assert_array_equal(loaded[["x", "rate"]], [[1, 0.5], [2, 2.5], [3, np.nan]])
    assert loaded["site"].tolist() == columns["site"]


def test_parts_may_differ_in_their_columns_and_kinds_of_number():
    part("runs/000000_0", x=[1], note=[None])
    part("runs/000001_0", y=[7], x=[2.5], note=["late"])

    loaded = nnvet.load_data("runs")

    np.testing.assert_array_equal(loaded[["x", "y"]], [[1, np.nan], [2.5, 7]])
    assert loaded["note"].tolist() == [None, "late"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda: part("runs/b.parquet", x=["one"]), "x is text in runs/b.parquet, but int64"),
        (Path("runs/b.parquet").touch, "cannot read runs: b.parquet"),
        (Path("runs/_delta_log").mkdir, "Delta table"),
        (Path("runs/a.parquet").unlink, "no Parquet file"),
    ],
)
def test_a_folder_that_makes_no_table_is_refused(spoil, cause, data):
    part("runs/a.parquet", x=[1])
    spoil()

    outcome = data("runs")

    assert (outcome.status, cause in outcome.text) == (2, True), outcome.text


def workbook(**sheets):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("a.xlsx")
    return "a.xlsx"


def test_a_sheet_reads_as_people_lay_it_out():
    rows = [
        [None, "Growth by country"],
        [],
        [None, "Country", "Day", "Open", 2019, 2020],
        [None, "Chad", date(2024, 1, 2), True, 1.234, "2,5"],
        [],
        [None, "Peru", date(2024, 1, 3), False, 1e-7, None],
    ]

    loaded = nnvet.load_data(workbook(Notes=[["From the survey"], ["By Ann"]], Growth=rows))

    assert list(loaded) == ["country", "day", "open", "2019", "2020"]
    assert loaded["day"].tolist() == ["2024-01-02", "2024-01-03"]
    expected = [[1, 1.234, 2.5], [0, 1e-7, np.nan]]
    np.testing.assert_array_equal(loaded[["open", "2019", "2020"]], expected)


def test_one_of_two_sheets_must_be_chosen(data):
    file = workbook(train=[["x", "y"], [1, 2]], test=[["x", "y"], [3, 4]])

    asked = data(file)

    assert (asked.status, "'train', 'test'" in asked.text, "--sheet" in asked.text) == (2, 1, 1)
    assert data(file, "--sheet", "test").columns["y"]["max"] == 4
    assert "no sheet 'tests'" in data(file, "--sheet", "tests").text


def test_an_error_cell_is_found_and_a_formula_without_a_result_is_no_gap(data):
    spoilt = data(workbook(a=[["x", "y"], [1, 2], [2, "#DIV/0!"], [3, 5]]))
    unworked = data(workbook(a=[["x", "y"], [1, 2], [2, "=A3*2"], [3, 5]]))

    assert spoilt.first["evidence"]["text"] == "#DIV/0!"
    assert (unworked.status, "formula in B3" in unworked.text) == (2, True)
