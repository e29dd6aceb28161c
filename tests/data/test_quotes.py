"""No row is lost between quotation marks, and a quoted cell stays one cell."""

import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import nnvet
from nnvet.data.reading import text


def sentences(odd, count=30):
    return [odd.get(n, f"sentence number {n}") for n in range(count)]


def joined(cells, delimiter="\t", text_first=True):
    rows = [("sentence", "label"), *((cell, str(n % 2)) for n, cell in enumerate(cells))]
    return "".join(delimiter.join(row if text_first else row[::-1]) + "\n" for row in rows)


@pytest.mark.parametrize("text_first", [True, False])
@pytest.mark.parametrize("delimiter", "\t,;")
@pytest.mark.parametrize(
    "odd",
    [
        {5: '"I never said that', 12: 'a 12" record is large'},
        {5: '"one', 6: '"two', 29: '"three'},
        {0: '"Never" she said'},
        {2: '"Stop" he said', 5: '"one', 12: 'is 12"'},
        {1500: '"far down', 1900: 'a 12" record'},
    ],
)
def test_stray_marks_are_text(odd, delimiter, text_first, write, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 200)
    cells = sentences(odd, max(30, max(odd) + 1))

    loaded = nnvet.load_data(write("a.csv", joined(cells, delimiter, text_first)))

    assert loaded["sentence"].tolist() == cells


def test_a_quotation_may_run_over_two_columns_of_a_tsv(write):
    content = 'one\ttwo\tlabel\na\tb\t0\n"I said\tso"\t1\nc\td\t0\n'

    assert nnvet.load_data(write("a.tsv", content))["two"].tolist() == ["b", 'so"', "d"]


def test_quoted_cells_and_stray_marks_may_share_a_file(write):
    odd = {1: '"one, two"', 3: '"three\nfour"', 5: '"five', 8: 'a 12" record', 9: '"nine" '}

    loaded = nnvet.load_data(write("a.csv", joined(sentences(odd), ",")))

    expected = {**odd, 1: "one, two", 3: "three\nfour", 9: "nine"}
    assert loaded["sentence"].tolist() == sentences(expected)


@pytest.mark.parametrize("odd", [{5: '"I never said', 12: 'that, ever"'}, {5: '"', 12: '"'}])
def test_marks_that_pair_up_over_whole_rows_are_asked_about(odd, data, write):
    file = write("a.tsv", joined(sentences(odd)))

    asked = data(file)

    assert asked.status == 2
    assert "lines 7 and 14" in asked.text
    assert "--quotes or --no-quotes" in asked.text
    assert data(file, "--quotes").report["rows"] == 23
    assert data(file, "--no-quotes", "--init", "--contract", "a.contract.toml").status == 0
    assert nnvet.load_data(file)["sentence"].tolist() == sentences(odd)


def test_a_later_cell_of_several_lines_settles_the_doubt(write):
    content = 'question,answer\n"Well, so\nwhat",this\n"one\ntwo",that\n'

    loaded = nnvet.load_data(write("a.csv", content))

    assert loaded["question"].tolist() == ["Well, so\nwhat", "one\ntwo"]


@settings(
    max_examples=25, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(
    cells=st.lists(st.text('ab ,"\n#', max_size=8).map("x{}y".format), min_size=1, max_size=8),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_what_a_csv_writer_wrote_is_read_back(cells, quoting, write, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 20)
    cells = sentences({}, 1000) + cells  # past the head, which is cut into rows at once
    content = io.StringIO()
    csv.writer(content, quoting=quoting).writerows([("id", "note"), *enumerate(cells)])

    assert nnvet.load_data(write("a.csv", content.getvalue()))["note"].tolist() == cells


def test_a_long_cell_is_read_and_the_csv_module_is_left_as_it_was(write):
    limit, cell = csv.field_size_limit(), "word, " * 50_000 + "end"

    loaded = nnvet.load_data(write("a.csv", f'id,note\n1,"{cell}"\n2,short\n'))

    assert loaded["note"].tolist() == [cell, "short"]
    assert csv.field_size_limit() == limit
