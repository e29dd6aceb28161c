"""For the tests' scripts: the device that `DEVICE` names, and one way to measure and limit it."""

import ctypes
import os
import types
import warnings
from contextlib import contextmanager

import torch

device = os.environ["DEVICE"]


class Cuda:
    bytes_in_use = staticmethod(torch.cuda.memory_allocated)

    def limit(self, most):
        torch.cuda.empty_cache()
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction(most / total)

    def peak(self):
        return torch.cuda.max_memory_reserved()

    def capture(self):
        return torch.cuda.graph(torch.cuda.CUDAGraph())

    def side_stream(self):
        return torch.cuda.stream(torch.cuda.Stream())

    def data_parallel(self, model):
        return torch.nn.DataParallel(model, [0, 1] if torch.cuda.device_count() > 1 else [0, 0])

    def waits_in(self, work):
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            work()
            torch.cuda.set_sync_debug_mode("default")
        return sum("called a synchronizing" in str(one.message) for one in caught)


class Event:
    """To wait for one counts only if the device would run dry: nothing has been launched since."""

    def __init__(self, native):
        self._native = native

    def record(self, stream):
        self._recorded = self._native.sim_kernels(), self._native.sim_waits()

    def query(self):
        """The device lags behind until the host has waited for it."""
        return self._recorded[1] != self._native.sim_waits()

    def synchronize(self):
        if self._native.sim_has_stopped():
            raise RuntimeError("CUDA error: device-side assert triggered")
        if self._recorded == (self._native.sim_kernels(), self._native.sim_waits()):
            self._native.sim_count_wait()


class StandIn:
    _highest = 0

    def __init__(self):
        self._native = native = ctypes.CDLL(os.environ["SIM_LIBRARY"])
        for counter in (native.sim_waits, native.sim_kernels, native.sim_bytes, native.sim_peak):
            counter.restype = ctypes.c_long
        native.sim_limit.argtypes = [ctypes.c_long]
        self.bytes_in_use, self.peak, self.limit = (
            native.sim_bytes,
            native.sim_peak,
            native.sim_limit,
        )
        module = types.ModuleType("torch.sim")
        vars(module).update(
            is_available=lambda: True,
            is_initialized=lambda: True,
            is_current_stream_capturing=native.sim_is_capturing,
            Event=lambda: Event(native),
            memory_allocated=lambda device: native.sim_bytes(),
            max_memory_allocated=self._highest_peak,
            current_stream=lambda device: None,
            device_count=lambda: 1,
            current_device=lambda: 0,
            _is_in_bad_fork=lambda: False,
            manual_seed_all=lambda seed: None,
            get_rng_state=lambda device=0: self._on_own_stream(torch.get_rng_state),
            set_rng_state=lambda state, device=0: self._on_own_stream(torch.set_rng_state, state),
            get_amp_supported_dtype=lambda: [torch.float16, torch.bfloat16],
        )
        torch.utils.rename_privateuse1_backend("sim")
        torch._register_device_module("sim", module)

    def _highest_peak(self, device):
        self._highest = max(self._highest, self.peak())
        return self._highest

    def _on_own_stream(self, function, *args):
        self._native.sim_swap_random()
        try:
            return function(*args)
        finally:
            self._native.sim_swap_random()

    @contextmanager
    def capture(self):
        self._native.sim_capturing(1)
        yield
        self._native.sim_capturing(0)

    @contextmanager
    def side_stream(self):
        yield

    def data_parallel(self, model):
        """Only the copying between devices is missing from a build without CUDA."""

        def unheard(function):
            def native(*args):
                with torch._C.DisableTorchFunction():
                    return function(*args)

            return native

        comm = torch.nn.parallel.comm
        comm.broadcast_coalesced = unheard(
            lambda some, *_: [[one.detach() for one in some], [one.clone() for one in some]]
        )
        comm.scatter = unheard(
            lambda x, devices, *_: tuple(map(torch.clone, x.chunk(len(devices))))
        )
        comm.gather = unheard(lambda tensors, dim, *_: torch.cat(tensors, dim))
        comm.reduce_add_coalesced = unheard(
            lambda lists, *_: tuple(map(sum, zip(*lists, strict=True)))
        )
        return torch.nn.DataParallel(model, [0, 0])

    def waits_in(self, work):
        before = self._native.sim_waits()
        work()
        return self._native.sim_waits() - before


meter = Cuda() if device == "cuda" else StandIn()
torch.manual_seed(0)
