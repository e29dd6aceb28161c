"""Has Linux stop a process at each system call in `syscalls`, until another process answers.

It needs no privilege, and works in containers. See seccomp_unotify(2).
"""

import ctypes
import errno
import os
import platform
import re
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from nnvet.engine.sandbox.syscalls import (
    ABSENT,
    FIRST_UNKNOWN,
    MACHINES,
    WATCHED,
    Action,
    Syscall,
)

_SECCOMP = {"x86_64": 317, "aarch64": 277}
_SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLY = 1, 8, 32  # these are all Linux's own numbers
_NO_NEW_PRIVILEGES = 38
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTIFICATION, _RESPONSE = struct.Struct("=QIIiIQ6Q"), struct.Struct("=QqiI")
# Classic BPF: its instructions, the offsets in `struct seccomp_data`, and a filter's answers.
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ALLOW, _NOTIFY, _NO_SUCH_CALL = 0x7FFF0000, 0x7FC00000, 0x00050000 | errno.ENOSYS
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_ADDRESS_LENGTH = 5  # the argument of sendto that is 0 on a connected socket
_PATH_MAX = 4096


@dataclass(frozen=True)
class Call:
    """A system call at which a thread waits."""

    syscall: Syscall
    thread: int
    arguments: tuple[int, ...]

    def integer(self, position: int) -> int:
        return ctypes.c_int(self.arguments[position]).value

    def read(self, address: int, size: int) -> bytes:
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        finally:
            os.close(memory)

    def text(self, position: int) -> str:
        address = self.arguments[position]
        return os.fsdecode(self.read(address, _PATH_MAX).partition(b"\0")[0]) if address else ""


@cache
def is_available() -> bool:
    """Found by a trial, since a container or a security module may forbid any part."""
    if sys.platform != "linux" or platform.machine() not in MACHINES or _kernel() < (5, 5):
        return False
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            install()
            os.write(writer, b"+")
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader, "rb") as answer:
        is_installed = bool(answer.read())
    with suppress(ChildProcessError):
        os.waitpid(child, 0)
    yama = Path("/proc/sys/kernel/yama/ptrace_scope")  # above 1, a child's memory cannot be read
    return is_installed and not (yama.exists() and int(yama.read_text()) > 1)


def install() -> int:
    """Bind the calling thread, and all that it starts, for good. The result is for `serve`."""
    code = b"".join(struct.pack("=HBBI", *instruction) for instruction in _filter())
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    flags = _NEW_LISTENER | (_WAIT_KILLABLY if _kernel() >= (5, 19) else 0)
    prctl(_NO_NEW_PRIVILEGES, 1)
    return _libc("syscall", _SECCOMP[platform.machine()], _SET_FILTER, flags, program)


def serve(listener: int, judge: Callable[[Call], int]) -> None:
    """Fail each call with the error number that `judge` gives, or let it run if that is 0."""
    syscalls = {_number(one.numbers): one for one in WATCHED.values()}
    while True:
        buffer = ctypes.create_string_buffer(_NOTIFICATION.size)
        # Either request fails if the thread has been killed or interrupted meanwhile.
        with suppress(FileNotFoundError, InterruptedError):
            _libc("ioctl", listener, _RECEIVE, ctypes.addressof(buffer))
            key, thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(buffer.raw)
            try:
                error = judge(Call(syscalls[number], thread, tuple(arguments)))
            except Exception:
                error = errno.EACCES  # what cannot be judged must not run, nor wait for ever
            _libc("ioctl", listener, _SEND, _RESPONSE.pack(key, 0, -error, not error and _CONTINUE))


def prctl(option: int, value: int) -> None:
    _libc("prctl", option, value, 0, 0, 0)


def _filter() -> Iterator[tuple[int, int, int, int]]:
    """Each instruction is its code, how many to skip if true and if false, and its operand."""
    yield _LOAD, 0, 0, _ARCHITECTURE
    yield _IF_EQUAL, 1, 0, MACHINES[platform.machine()]
    yield _RETURN, 0, 0, _NO_SUCH_CALL
    yield _LOAD, 0, 0, _NUMBER
    yield _IF_AT_LEAST, 0, 1, FIRST_UNKNOWN
    yield _RETURN, 0, 0, _NO_SUCH_CALL
    bodies = {_number(numbers): [(_RETURN, 0, 0, _NO_SUCH_CALL)] for numbers in ABSENT.values()}
    bodies |= {_number(one.numbers): _body(one) for one in WATCHED.values()}
    for number, body in bodies.items():
        if number is not None:
            yield _IF_EQUAL, 0, len(body), number
            yield from body
    yield _RETURN, 0, 0, _ALLOW


def _body(syscall: Syscall) -> list[tuple[int, int, int, int]]:
    """To open a file for reading, or to send on a connection, costs no wait."""
    notify = (_RETURN, 0, 0, _NOTIFY)
    if syscall.action is Action.OPEN and syscall.flags is not None:
        position, bits = syscall.flags, _WRITING
    elif syscall.action is Action.SEND:
        position, bits = _ADDRESS_LENGTH, 0xFFFFFFFF
    else:
        return [notify]
    load = (_LOAD, 0, 0, _ARGUMENTS + 8 * position)
    return [load, (_IF_ANY, 0, 1, bits), notify, (_RETURN, 0, 0, _ALLOW)]


def _number(numbers: tuple[int | None, ...]) -> int | None:
    return numbers[list(MACHINES).index(platform.machine())]


def _kernel() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", platform.release())[:2]))


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _libc(function: str, *arguments: int | bytes) -> int:
    words = (ctypes.c_long(one) if isinstance(one, int) else one for one in arguments)
    result: int = getattr(_library(), function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
