"""A table as people save it gives the clean table's result, or a message that names the cause."""

import re

import pytest
from data.throws import CONTRACT, NAMES, as_csv, throws

CLEAN = as_csv(throws(count=12))
HEADER, BODY = CLEAN.split("\n", 1)


def european(text):
    return text.replace(",", ";").replace(".", ",")


FORMS = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": european(CLEAN),
    "quoted decimal commas": re.sub(r"(-?\d+)\.([\de-]+)", r'"\1,\2"', CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": european(CLEAN).replace(";", "\t"),
    "aligned": CLEAN.replace(",", "   "),
    "title": "Throws, run 3\n" + CLEAN,
    "title of a spreadsheet": "Throws" + "," * 12 + "\n" + "," * 12 + "\n" + CLEAN,
    "settings above": "sep=,\nrate,30\nby,Ann\n\n" + CLEAN,
    "comments": f"# simulated\n{CLEAN}# end\n",
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n", 5) + " \n" + "," * 12 + "\n",
    "header case and spaces": f" {HEADER.upper().replace(',', ' , ')}\n{BODY}",
    "row of units": f"{HEADER}\ns{',m,m,m/s,m/s,kg,m' * 2}\n{BODY}",
    "row of dashes": f"{HEADER}\n-{',-' * 12}\n{BODY}",
    "no header": BODY,
    "delimiter at the end": CLEAN.replace("\n", ",\n"),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "typeset minus": CLEAN.replace(",-", ",\u2212"),
    "row numbers": f",{HEADER}\n" + "".join(f"{n},{row}\n" for n, row in enumerate(BODY.split())),
    "all at once": f"\ufeffWürfe, Tag 2\r\n\r\n{european(CLEAN.title())};;\r\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_reads_as_the_clean_table(form, data, write):
    write("throws.contract.toml", CONTRACT)
    clean = data(write("throws.csv", CLEAN))

    saved = data(write("throws.csv", FORMS[form]))

    assert list(clean.columns) == NAMES
    assert saved.report == clean.report, saved.text


@pytest.mark.parametrize(
    ("content", "cause", "options", "maxima"),
    [
        ("a;b\n1,234;2,500\n3,000;1,000\n", "1,234 on line 2", ["--decimal", ","], [3, 2.5]),
        ("a;b\n1.234;2.500\n3.000;1.000\n", "thousands", ["--decimal", ","], [3000, 2500]),
        ("Run 3, day 2\nt,h\n1,2\n3,4\n", "may be a title", ["--header", "2"], [3, 4]),
        ("x\n1,5\n2,25\n", "decimal comma", ["--delimiter", ";"], [2.25]),
        ("é,b\n1,2\n3,4\n".encode("cp1252"), "as UTF-8", ["--encoding", "cp1252"], [3, 4]),
        ("a,b\n1,2\n3,4\n".encode("utf-16"), "as UTF-8", ["--encoding", "utf-16"], [3, 4]),
    ],
)
def test_an_ambiguous_table_asks_for_an_option(content, cause, options, maxima, data, write):
    file = write("table.csv", content)

    refused, read = data(file), data(file, *options)

    assert refused.status == 2
    assert cause in refused.text
    assert options[0] in refused.text
    assert [column["max"] for column in read.columns.values()] == maxima


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b\n1,2\n3\n4,5\n", "line 3 has 1: '3'"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4 has 3"),
        ("a,b,c\n1,2\n3,4\n", "line 2 has 2 cells, but line 1 has 3"),
        ('a,b\n1,x\n"2,y,z\n3,z\n', "a quotation mark may be left open"),
        ('a,b\n1,"x\ny"\n\n"2,3"\n4,z\n', "line 5 has 1"),
    ],
)
def test_a_broken_table_is_refused_at_its_row(content, cause, data, write):
    outcome = data(write("table.csv", content))

    assert outcome.status == 2
    assert cause in outcome.text


@pytest.mark.parametrize(
    ("content", "word"),
    [
        ("a,b\n1,2\n3,#DIV/0!\n5,6\n", "#DIV/0!"),
        ("a,b\n1,2\n3,4\nTotal,6\n", "Total"),
        ("a,b\n1,2\n3,4\na,b\n5,6\n", "a"),
        ("a,b\n1,$2.50\n3,$4.00\n", "$2.50"),
        ("a;b\n1,5;2.5\n3,5;4.5\n", "1,5"),
    ],
)
def test_text_among_numbers_is_quoted(content, word, data, write):
    outcome = data(write("table.csv", content))

    assert outcome.codes == ["text-in-numbers"]
    assert outcome.first["evidence"]["text"] == word


def test_words_dates_and_lines_in_quotes_are_no_fault(data, write):
    content = 'Run,2024\nday,size,note\n2024-01-02,"1,200.5",[red]\n2024-01-03,7,"two\nlines"\n'

    outcome = data(write("table.csv", content))

    assert (outcome.codes, outcome.report["rows"]) == ([], 2)
    assert [column["max"] for column in outcome.columns.values()] == [None, 1200.5, None]
    assert "[red]" in outcome.text


def test_every_spelling_of_a_gap_is_missing(data, write):
    outcome = data(write("table.csv", "a,b\n1,2\n2,\n3,NaN\n4,n/a\n5,NULL\n6,4\n"))

    assert (outcome.status, outcome.codes) == (0, ["missing-values"])
    assert (outcome.columns["b"]["missing"], outcome.columns["b"]["mean"]) == (4, 3)


def test_a_fault_far_down_a_long_file_is_found(data, write):
    content = CLEAN + BODY * 200 + BODY.replace("0.0,", "oops,", 1)

    outcome = data(write("long.csv", content))

    assert outcome.report["rows"] == 120 * 202
    assert outcome.first["evidence"] == {"columns": ["time"], "row": 120 * 201 + 1, "text": "oops"}


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([3.5, 1, 4, 1.5, 5, 15], ["totals-row"]),
        ([3.5, 1, 4, 1.5, 5, 16], []),
        ([1, 1, 2, 4, 8, 16], []),
        ([1, -1, 2, -2, 0, 0], []),
    ],
)
def test_a_last_row_of_totals_is_found(values, codes, data, write):
    rows = "".join(f"{name},{value}\n" for name, value in zip("abcdef", values, strict=True))

    assert data(write("table.csv", "name,size\n" + rows)).codes == codes


def test_a_lone_currency_under_the_header_is_a_unit(data, write):
    outcome = data(write("table.csv", "name,price,count\n,$,-\na,2.5,1\nb,4,2\n"))

    assert (outcome.codes, outcome.report["rows"]) == ([], 2)
