"""Makes a replay do by itself what the step handed to threads, as `nn.DataParallel` does."""

import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import nn

from nnvet.adapters.torch.replay.isolation import Protection
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.engine.isolation.effects import Effects


def work_alone(effects: Effects, tracer: Tracer, protection: Protection) -> None:
    """A thread runs when it is joined, and a pool's task when it is handed in."""
    started: list[threading.Thread] = []

    def join(original: Any, thread: threading.Thread, timeout: object = None) -> None:
        if thread in started:
            started.remove(thread)
            with torch.set_grad_enabled(True):  # as a new thread has it
                thread.run()

    effects.replace(threading.Thread, "start", lambda original, thread: started.append(thread))
    effects.replace(threading.Thread, "join", join)
    effects.replace(ThreadPoolExecutor, "submit", _submit)
    effects.drop(ThreadPoolExecutor, "shutdown")
    effects.refuse(threading.Condition, "wait", "it waits for another thread")
    effects.replace(torch._utils.ExceptionWrapper, "__init__", _raise_at_once)
    effects.replace(nn.DataParallel, "replicate", partial(_replicate, tracer, protection))


def _submit(original: Any, pool: Any, task: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
    future: Future[Any] = Future()
    with torch.set_grad_enabled(True):  # `set_result` would be refused, since it may wake a thread
        vars(future).update(_result=task(*args, **kwargs), _state="FINISHED")
    return future


def _raise_at_once(*args: Any, **kwargs: Any) -> None:
    """The wrapper would raise a new error, which no op has to answer for."""
    raise sys.exception() or RuntimeError(kwargs)


def _replicate(
    tracer: Tracer,
    protection: Protection,
    original: Any,
    wrapper: Any,
    model: nn.Module,
    devices: Any,
) -> Any:
    """A replica's layers and weights go by the names and lines of the model's own."""
    replicas = tracer.quietly(original, wrapper, model, devices)
    for replica in replicas:
        for part, copy in zip(model.modules(), replica.modules(), strict=True):
            tracer.components.alias(copy, part)
            for name, tensor in part.named_parameters(recurse=False):
                protection.adopt([weight := getattr(copy, name)])
                tracer.values.bind(weight, tracer.quietly(tracer.values.of, tensor))
    return replicas
