"""Every format gives the same account of the same numbers, and bad files are refused."""

import bz2
import gzip
import json
import lzma
import os
import pickle
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pyarrow
import pytest
from data.throws import CONTRACT, NAMES, as_csv, at, throws
from harness.launch import fresh
from pyarrow import parquet

import nnvet
from nnvet.data.reading import source, text

TABLE = throws()
FLAT = TABLE.reshape(-1, len(NAMES))


def _hdf5(file, table):
    with h5py.File(file, "w") as root:
        root.create_dataset("runs/throws", data=table, compression="gzip").attrs["columns"] = NAMES


def _by_name(table):
    return dict(zip(NAMES, np.moveaxis(table, -1, 0).reshape(len(NAMES), -1), strict=True))


def _as_json_lines(table):
    rows = table.reshape(-1, len(NAMES)).tolist()
    return "".join(json.dumps(dict(zip(NAMES, row, strict=True))) + "\n" for row in rows)


def _packed(compress, spell):
    return lambda file, table: Path(file).write_bytes(compress(spell(table).encode()))


def _zstd(content):
    """In two frames, as parallel compressors write it."""
    return b"".join(pyarrow.compress(one, "zstd", True) for one in (content[:99], content[99:]))


def _zip(file, table):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("README.txt", "Throws of two balls")
        archive.writestr("__MACOSX/runs/._throws.csv", "\0")
        archive.writestr("runs/throws.csv", as_csv(table))


def _workbook(file, table):
    book = openpyxl.Workbook()
    for row in [NAMES, *table.reshape(-1, len(NAMES)).tolist()]:
        book.active.append([cell if cell != -np.inf else "-inf" for cell in row])  # as pandas does
    book.save(file)


def _parquet_folder(folder, table):
    Path(folder).mkdir()
    Path(folder, "_SUCCESS").touch()
    for number, part in enumerate(np.split(table, 12)):
        parquet.write_table(pyarrow.table(_by_name(part)), f"{folder}/part-{number}.parquet")


WRITERS = {
    "throws.csv.gz": _packed(gzip.compress, as_csv),
    "throws.csv.bz2": _packed(bz2.compress, as_csv),
    "throws.csv.xz": _packed(lzma.compress, as_csv),
    "throws.csv.zst": _packed(_zstd, as_csv),
    "throws.zip": _zip,
    "throws.jsonl": _packed(bytes, _as_json_lines),
    "throws.json.gz": _packed(gzip.compress, _as_json_lines),
    "throws.jsonl.zst": _packed(_zstd, _as_json_lines),
    "throws.xlsx": _workbook,
    "throws": _parquet_folder,
    "throws.csv": lambda file, table: Path(file).write_text(as_csv(table)),
    "throws.tsv": lambda file, table: Path(file).write_text(as_csv(table).replace(",", "\t")),
    "throws.txt": lambda file, table: np.savetxt(
        file, table.reshape(-1, len(NAMES)), header=" ".join(NAMES)
    ),
    "throws.parquet": lambda file, table: parquet.write_table(pyarrow.table(_by_name(table)), file),
    "flat.npy": lambda file, table: np.save(file, table.reshape(-1, len(NAMES))),
    "trajectories.npy": np.save,
    "fortran.npy": lambda file, table: np.save(file, np.asfortranarray(table)),
    "columns.npz": lambda file, table: np.savez(file, **_by_name(table)),
    "named.npz": lambda file, table: np.savez_compressed(file, throws=table, columns=NAMES),
    "throws.h5": _hdf5,
}


@pytest.mark.parametrize("file", WRITERS)
def test_each_format_gives_the_true_figures(file, data, write, monkeypatch):
    monkeypatch.setattr(source, "BATCH_CELLS", 91)  # batches end within trajectories
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 999)
    WRITERS[file](file, TABLE)

    outcome = data(file, "--contract", write("c.toml", CONTRACT))

    assert (outcome.status, outcome.codes) == (0, []), outcome.text
    assert outcome.checks == {"data-format": "passed", "units": "passed"}
    assert outcome.report["rows"] == 600
    assert list(outcome.columns) == NAMES
    for column, values in zip(outcome.columns.values(), FLAT.T, strict=True):
        assert (column["min"], column["max"], column["missing"]) == (values.min(), values.max(), 0)
        assert (column["first"], column["mean"]) == (values[0], pytest.approx(values.mean()))


@pytest.mark.parametrize("file", WRITERS)
def test_each_format_shows_faulty_cells(file, data, write):
    table = TABLE.copy()
    table[3, 4:6, at("x1")] = np.nan
    table[5, 0, at("vy1")] = -np.inf
    table[..., at("mass1")] = 2
    table[..., at("radius2")] = table[..., at("radius1")]
    WRITERS[file](file, table)

    outcome = data(file)

    places = {
        finding["code"]: [*map(list(outcome.columns).index, finding["evidence"]["columns"])]
        for finding in outcome.report["findings"]
    }
    assert places == {
        "infinite-values": at("vy1"),
        "missing-values": at("x1"),
        "constant-column": at("mass1"),
        "duplicate-column": at("radius1", "radius2"),
    }
    assert outcome.status == 1
    assert [column["missing"] for column in outcome.columns.values()] == [0, 2] + [0] * 11


def test_the_command_shows_the_shape_the_first_row_and_gravity(tmp_path):
    table = throws(count=200, per_metre=40, gravity=(10, 30))
    np.savez(tmp_path / "pixels.npz", throws=table, columns=NAMES)

    result = fresh("nnvet", "data", "pixels.npz", "--html", "report.html", folder=tmp_path)

    assert (result.status, result.stderr) == (0, "")
    assert "(200, 10, 13)" in result.stdout
    assert f"{table[0, 0, 1]:.6g}" in result.stdout
    assert "vy1 falls at 400 to 1,200 per unit of time" in result.stdout
    assert "not checked  units" in result.stdout
    assert "radius2" in (tmp_path / "report.html").read_text()


def test_what_cannot_be_read_is_not_checked(data):
    columns = {"x": [1.0, 2.0], "tokens": [[1, 2], [3]], "label": ["cat", "dog"]}
    parquet.write_table(pyarrow.table(columns), "mixed.parquet")

    outcome = data("mixed.parquet")

    assert list(outcome.columns) == ["x", "label"]
    assert outcome.checks["other-columns"] == "not checked"


class _LeavesATrace:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize(
    ("file", "save"),
    [
        ("a.pkl", lambda file, thing: Path(file).write_bytes(pickle.dumps(thing, 0))),
        ("a.csv", lambda file, thing: Path(file).write_bytes(pickle.dumps(thing))),
        ("a.npy", np.save),
        ("a.npz", lambda file, thing: np.savez(file, x=FLAT, notes=thing)),
    ],
)
def test_a_pickle_is_refused_unopened(file, save, data):
    save(file, _LeavesATrace())

    outcome = data(file)

    assert outcome.status == 2
    assert "loading a pickle can run any code" in outcome.text
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    "file",
    [one for one in WRITERS if one not in ("throws", "throws.csv", "throws.tsv", "throws.txt")],
)
def test_a_file_that_is_cut_short_is_named(file, data, write):
    WRITERS[file](file, TABLE)

    outcome = data(write(file, Path(file).read_bytes()[:-2000]))

    assert outcome.status == 2
    assert f"cannot read {file}" in outcome.text


@pytest.mark.parametrize(
    ("file", "content", "reason"),
    [
        ("absent.csv", None, "No such file"),
        ("empty.csv", "", "it is empty"),
        ("header.csv", "x,y\n", "no rows of data"),
        ("book.ods", "PK", "nnvet reads .csv"),
        ("book.xlsx", "PK", "not a zip file"),
        ("wide.csv", "1," * 20_001, "the limit is 20,000"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_file_without_a_table_is_refused(file, content, reason, data, write):
    outcome = data(file if content is None else write(file, content))

    assert outcome.status == 2
    assert reason in outcome.text


@pytest.mark.parametrize("file", ["throws.csv.gz", "throws.jsonl.zst", "throws.zip", "throws.xlsx"])
def test_a_compressed_file_is_held_to_the_limit_by_what_it_unpacks_to(file, data, write):
    write("pyproject.toml", "[tool.nnvet]\nmax-data-gb = 0.00003\n")
    WRITERS[file](file, np.ones_like(TABLE))

    outcome = data(file)

    assert Path(file).stat().st_size < 30_000
    assert (outcome.status, "raise tool.nnvet.max-data-gb" in outcome.text) == (2, True)


@pytest.mark.parametrize("file", ["throws.csv.gz", "throws.jsonl", "throws.xlsx", "throws"])
def test_a_file_is_loaded_in_order_through_the_contract_beside_it(file, write):
    WRITERS[file](file, TABLE)
    write("throws.contract.toml", CONTRACT)

    loaded = nnvet.load_data(file)

    np.testing.assert_array_equal(loaded[NAMES], FLAT)
    assert loaded.unit("vy1") == "m/s"


def test_the_size_limit_counts_unpacked_bytes(data, write):
    write("pyproject.toml", "[tool.nnvet]\nmax-data-gb = 0.001\n")
    np.savez_compressed("zeros.npz", np.zeros(200_000))

    outcome = data("zeros.npz")

    assert outcome.status == 2
    assert "0.0016 GB, and the limit is 0.001 GB; raise tool.nnvet.max-data-gb" in outcome.text


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a terminal device and Linux's /proc")
def test_a_file_is_streamed_with_a_progress_bar():
    shape = (5_000_000, len(NAMES))  # 520 MB of zeros, which take no room on the disk
    np.lib.format.open_memmap("large.npy", "w+", shape=shape)[-1] = 7
    program = (
        "import atexit; from nnvet.cli import main\n"
        "atexit.register(lambda: print(open('/proc/self/status').read()))\n"
        "main(['data', 'large.npy'])"
    )
    screen, terminal = os.openpty()
    with subprocess.Popen(
        [sys.executable, "-c", program],
        stdout=subprocess.PIPE,
        stderr=terminal,
        text=True,
        env={**os.environ, "TERM": "xterm"},
    ) as process:
        os.close(terminal)
        drawn = b""
        with suppress(OSError), os.fdopen(screen, "rb", 0) as stream:  # raised once it is closed
            while part := stream.read(4096):
                drawn += part
        printed = process.stdout.read()

    assert "5,000,000 rows" in printed
    assert b"reading" in drawn
    assert int(printed.partition("VmHWM:")[2].split()[0]) < 300_000  # kB
