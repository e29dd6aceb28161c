"""A program that prints the UUIDs of the GPUs that CUDA would use, as NVML writes them."""

import ctypes
import sys
import uuid

if __name__ == "__main__":
    cuda = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    count, device, raw = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    # Each call returns 0 if it succeeds.
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        sys.exit(1)
    for number in range(count.value):
        if not (
            cuda.cuDeviceGet(ctypes.byref(device), number) or cuda.cuDeviceGetUuid(raw, device)
        ):
            print(f"GPU-{uuid.UUID(bytes=raw.raw)}")
