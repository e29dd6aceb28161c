"""Splits a process in two: the child goes on inside the fence, and the parent answers for it.

It must be the parent: many systems let a process read the memory of its descendants alone.
"""

import errno
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import NoReturn

import psutil

from nnvet.engine.sandbox import seccomp
from nnvet.engine.sandbox.files import Files
from nnvet.engine.sandbox.held_back import Journal
from nnvet.engine.sandbox.layout import Layout
from nnvet.engine.sandbox.network import Network, is_inside
from nnvet.engine.sandbox.proxy import Proxy
from nnvet.engine.sandbox.syscalls import Action
from nnvet.model.effects import Effect

_SIGNAL_AT_PARENTS_DEATH, _ADOPT_ORPHANS = 1, 36  # options of `prctl`
# A scheduler signals every process. The child is to end by that one, and not by a second.
_FORWARD_AFTER_S = 1
_LINGER_S = 1  # for a `tee` or a worker to finish, once the script has


class Outside:
    """A thread that is started before the fence, which binds only the thread that raises it.

    Unlike a `ThreadPoolExecutor`, it still works while Python waits for the script's threads.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], object], Future[object]]] = SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def do(self, action: Callable[[], object]) -> None:
        done: Future[object] = Future()
        self._jobs.put((action, done))
        done.result()

    def _work(self) -> None:
        while True:
            action, done = self._jobs.get()
            try:
                done.set_result(action())
            except Exception as error:
                done.set_exception(error)


def confine(layout: Layout, clean_up: Callable[[], object]) -> Outside:
    """Returns inside the sandbox, with one thread that is left outside its fence.

    With a fence, that is in a child. The parent calls `clean_up`, and ends as the child did.
    """
    journal = Journal(layout.folder)
    network = Network(layout.reachable, journal)
    proxy = Proxy(layout.folder, network, journal)
    if seccomp.is_available():
        parents, childs = socket.socketpair()
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        seccomp.prctl(_ADOPT_ORPHANS, 1)
        if child := os.fork():
            childs.close()
            _Supervisor(child, Files(layout, journal), network, journal).run(
                parents, proxy, clean_up
            )
        parents.close()
        proxy.socket.close()
        seccomp.prctl(_SIGNAL_AT_PARENTS_DEATH, signal.SIGKILL)
        outside = _raise_fence(childs)
    else:
        proxy.start()
        outside = Outside()
    os.environ.update(proxy.environment)
    return outside


def _raise_fence(channel: socket.socket) -> Outside:
    outside = Outside()
    listener = seccomp.install()
    # To send is itself a call that waits for the supervisor.
    outside.do(lambda: socket.send_fds(channel, [b"+"], [listener]))
    channel.close()
    os.close(listener)
    return outside


class _Supervisor:
    def __init__(self, child: int, files: Files, network: Network, journal: Journal) -> None:
        self._child, self._files, self._network, self._journal = child, files, network, journal

    def run(self, channel: socket.socket, proxy: Proxy, clean_up: Callable[[], object]) -> NoReturn:
        status = 1
        try:
            for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM"):
                signal.signal(signal.Signals[f"SIG{name}"], self._forward)
            proxy.start()
            for listener in socket.recv_fds(channel, 1, 1)[1]:
                serving = (listener, self._judge)
                threading.Thread(target=seccomp.serve, args=serving, daemon=True).start()
            while (ended := os.wait())[0] != self._child:
                pass
            status = os.waitstatus_to_exitcode(ended[1])
            psutil.wait_procs(psutil.Process().children(recursive=True), _LINGER_S)
            kill_descendants(os.getpid())
            self._files.remove_own()
            clean_up()
        finally:
            _end_with(status)

    def _forward(self, number: int, frame: object) -> None:
        if number in (signal.SIGINT, signal.SIGQUIT) and _is_in_foreground():
            return  # the terminal has signalled the child too
        threading.Timer(_FORWARD_AFTER_S, self._signal_child, (number,)).start()

    def _signal_child(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.kill(self._child, number)

    def _judge(self, call: seccomp.Call) -> int:
        if call.syscall.paths:
            return self._files.judge(call)
        if call.syscall.action is Action.SIGNAL:
            return self._judge_signal(call.integer(0), call.integer(1))
        return self._network.judge(call, self._files)

    def _judge_signal(self, target: int, number: int) -> int:
        """A negative `target` is a group, named after its first process; -1 is every process."""
        if not number or target in (0, -os.getpgrp()) or is_inside(abs(target)):
            return 0
        if not psutil.pid_exists(abs(target)):
            return errno.ESRCH
        self._journal.note(Effect.SIGNAL, f"process {target}")
        return errno.EPERM


def kill_descendants(process: int) -> None:
    with suppress(psutil.Error):
        for one in psutil.Process(process).children(recursive=True):
            with suppress(psutil.Error):
                one.kill()


def _is_in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _end_with(status: int) -> NoReturn:
    if status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    os._exit(status)
