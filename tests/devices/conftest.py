"""Each test runs on a stand-in device, and on a GPU if there is one."""

import os
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest
from filelock import FileLock
from harness.cases import Case, plain, watched

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    if built := os.environ.get("SIM_LIBRARY"):  # which saves 15 seconds
        return {"DEVICE": "sim", "SIM_LIBRARY": built}
    if not shutil.which("g++"):
        pytest.skip("no C++ compiler for the stand-in device")
    torch = Path(find_spec("torch").origin).parent
    folder = tmp_path_factory.getbasetemp()
    library = (folder.parent if folder.name.startswith("popen-") else folder) / "libsim.so"
    with FileLock(library.with_suffix(".lock")):
        if not library.exists():
            build = ["g++", "-std=c++20", "-O0", "-s", "-shared", "-fPIC", f"-I{torch}/include"]
            link = [f"-L{torch}/lib", "-lc10", "-ltorch_cpu", "-o", library]
            subprocess.run([*build, HERE / "sim.cpp", *link], check=True)
    return {"DEVICE": "sim", "SIM_LIBRARY": str(library)}


class Runner:
    def __init__(self, folder, env):
        self._folder, self._env = folder, env
        # It stands for a library, and so must lie where nnvet takes it for one.
        (folder / "site-packages").mkdir()
        (folder / "kit.py").symlink_to(shutil.copy(HERE / "kit.py", folder / "site-packages"))

    def watched(self, name, **env):
        """The result, the report, and the lines that are marked as the cause."""
        case = Case(HERE / "scripts" / f"{name}.py")
        return *watched(case.faulty, self._folder, env=self._env | env), case.cause_lines

    def plain(self, name, **env):
        return plain(Case(HERE / "scripts" / f"{name}.py").faulty, self._folder, self._env | env)


@pytest.fixture(params=["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def on_device(request, tmp_path):
    is_real = request.param == "cuda"
    return Runner(tmp_path, {"DEVICE": "cuda"} if is_real else request.getfixturevalue("stand_in"))
