"""A contract of version 1, as `nnvet data --init` of release 0.1.0 wrote it, keeps working."""

from pathlib import Path

import numpy as np
from data.throws import throws

import nnvet

TABLE = Path(__file__).with_name("released") / "throws.csv"
CONTRACT = TABLE.with_suffix(".contract.toml")


def test_it_still_reads_and_admits_its_file(data):
    outcome = data(str(TABLE))
    loaded = nnvet.load_data(TABLE)

    assert (outcome.codes, outcome.checks) == ([], {"data-format": "passed", "units": "passed"})
    np.testing.assert_array_equal(loaded["vy1"], throws(count=12)[..., 4].ravel())
    assert loaded["café"][:3].tolist() == ["crème", "thé", None]


def test_it_still_refuses_another_file(data, write):
    swapped = TABLE.read_bytes().replace(b"\n0,0;", b"\n7,0;", 1)

    outcome = data(write("other.csv", swapped), "--contract", str(CONTRACT))

    assert outcome.codes == ["out-of-range"]
