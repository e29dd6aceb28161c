"""Which card is read where CUDA and NVML number them differently. Both drivers are stand-ins."""

import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from nnvet.machine import gpu

# By bus. CUDA puts the fast one first.
CARDS = [("Slow", "GPU-00000000-0000-0000-0000-000000000000")]
CARDS += [("Fast", "GPU-11111111-1111-1111-1111-111111111111")]
CUDA = """\
#include <stdlib.h>
#include <string.h>
int cuInit(int flags) { return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int n) { *device = atoi(getenv("CUDA_VISIBLE_DEVICES")); return 0; }
int cuDeviceGetUuid(char *uuid, int device) { memset(uuid, device ? 0 : 0x11, 16); return 0; }
"""


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs a C compiler")
def test_card_is_the_one_that_cuda_would_use(tmp_path, monkeypatch):
    build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(build, input=CUDA, text=True, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    nvml = SimpleNamespace(
        NVMLError=OSError,
        nvmlDeviceGetCount=CARDS.__len__,
        nvmlDeviceGetHandleByIndex=CARDS.__getitem__,
        nvmlDeviceGetName=lambda card: card[0],
        nvmlDeviceGetUUID=lambda card: card[1],
        nvmlDeviceGetUtilizationRates=lambda card: None,
        nvmlDeviceGetMemoryInfo=lambda card: None,
    )
    monkeypatch.setattr(gpu, "pynvml", nvml)
    monkeypatch.setattr(gpu, "driver_error", str)

    def names(visible, order="FASTEST_FIRST"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        monkeypatch.setenv("CUDA_DEVICE_ORDER", order)
        return [card.name for card in gpu.read_gpus()]

    assert (names("0"), names("1"), names("0", "PCI_BUS_ID")) == (["Fast"], ["Slow"], ["Slow"])
    assert (names("GPU-1111"), names("")) == (["Fast"], [])
