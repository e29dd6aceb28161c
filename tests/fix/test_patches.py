"""Nothing of the user's is lost when edits are written."""

import pytest

from nnvet.model.changes import EditSource
from nnvet.model.errors import InputError
from nnvet.model.location import Span
from nnvet.tools.fix import patches


def edit_of(file):
    return EditSource(Span(str(file), 1, 1, 4, 5), "2")


def test_no_file_is_written_if_one_has_changed_meanwhile(tmp_path):
    files = [tmp_path / "a.py", tmp_path / "b.py"]
    files[0].write_text("x = 1\n")
    since_ns = files[0].stat().st_ctime_ns
    while not files[1].exists() or files[1].stat().st_ctime_ns <= since_ns:
        files[1].write_text("y = 1\n")

    with pytest.raises(InputError, match=r"b\.py changed while"):
        patches.write([*map(edit_of, files)], since_ns)

    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {
        "a.py": "x = 1\n",
        "b.py": "y = 1\n",
    }


def test_a_link_stays_a_link(tmp_path):
    real, link = tmp_path / "real.py", tmp_path / "link.py"
    real.write_text("x = 1\n")
    link.symlink_to(real)

    patches.write([edit_of(link)], real.stat().st_ctime_ns)

    assert link.is_symlink()
    assert real.read_text() == "x = 2\n"
