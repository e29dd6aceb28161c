"""Reading a file draws nothing from the script's random stream."""

from harness.launch import fresh

SCRIPT = """
import random, nnvet
before = random.getstate()
nnvet.load_data("table.csv")
print(random.getstate() == before)
"""


def test_load_data_leaves_the_stream_alone(tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n1,2\n3,5\n")

    assert fresh("python", "-c", SCRIPT, folder=tmp_path).stdout == "True\n"
