"""Decides whom a sandboxed process may talk to: its own processes, and what the user has named."""

import errno
import ipaddress
import os
import socket
import struct
from contextlib import suppress
from urllib.parse import urlsplit

import psutil

from nnvet.engine.sandbox.files import Files, resolved
from nnvet.engine.sandbox.held_back import Journal
from nnvet.engine.sandbox.seccomp import Call
from nnvet.engine.sandbox.syscalls import Action
from nnvet.model.effects import Effect
from nnvet.model.errors import InputError

_DNS = 53
# They look up hosts and users, or are part of a GPU's driver.
_SERVICES = (
    "/run/nscd/",
    "/run/systemd/resolve/",
    "/run/systemd/userdb/",
    "/var/lib/sss/pipes/",
    "/run/nvidia",
    "/tmp/nvidia-mps/",
)
_MESSAGE = struct.Struct("PI")  # how `struct msghdr` starts: an address, and its length


def is_inside(process: int) -> bool:
    """To be asked in the supervisor, which is the ancestor of all that is in its sandbox."""
    with suppress(psutil.Error):
        return os.getpid() in (process, *(one.pid for one in psutil.Process(process).parents()))
    return False


def parse_hosts(reachable: list[str]) -> list[tuple[str, int | None]]:
    hosts = []
    for entry in (one for one in reachable if not one.startswith("/")):
        try:
            parts = urlsplit(f"//{entry}")
            if parts.path or not parts.hostname:
                raise ValueError("write HOST, HOST:PORT or the path of a socket")
            hosts.append((parts.hostname, parts.port))
        except ValueError as error:
            raise InputError(f"tool.nnvet.reachable has {entry!r}: {error}") from error
    return hosts


class Network:
    def __init__(self, reachable: list[str], journal: Journal) -> None:
        self._hosts, self._journal = parse_hosts(reachable), journal
        self._sockets = (*_SERVICES, *(os.path.realpath(s) for s in reachable if s[:1] == "/"))
        self._bound: set[str] = set()

    def allows(self, host: str, port: int) -> bool:
        """Whether anything may be sent to this server."""
        if self._is_named(host, port):
            return True
        owners = _listeners(port) if _is_local(host) else []
        return bool(owners) and all(owner and is_inside(owner) for owner in owners)

    def _is_named(self, host: str, port: int) -> bool:
        names = (name for name, only in self._hosts if only in (None, port))
        return any(host == name or host in _addresses(name) for name in names)

    def judge(self, call: Call, files: Files) -> int:
        """The error with which `call` is to fail, or 0."""
        address = _address_of(call)
        family = struct.unpack_from("H", address)[0] if len(address) > 2 else socket.AF_UNSPEC
        is_binding = call.syscall.action is Action.BIND
        if family == socket.AF_UNIX:
            name = os.fsdecode(address[2:])
            is_file = not name.startswith("\0")
            name = resolved(call.thread, name.partition("\0")[0], True) if is_file else name
            if not is_binding:
                return self._judge_socket(name, is_file)
            if not (error := files.judge_path(name, exists=False) if is_file else 0):
                self._bound.add(name)
            return error
        if is_binding or family in (socket.AF_UNSPEC, socket.AF_NETLINK):
            return 0
        if family not in (socket.AF_INET, socket.AF_INET6):
            return errno.EAFNOSUPPORT
        ip = ipaddress.ip_address(address[4:8] if family == socket.AF_INET else address[8:24])
        return self._judge_server(
            str(getattr(ip, "ipv4_mapped", None) or ip), int.from_bytes(address[2:4])
        )

    def _judge_socket(self, name: str, is_file: bool) -> int:
        if name in self._bound or name.startswith(self._sockets):
            return 0
        if not is_file:
            return errno.ECONNREFUSED  # no news: drivers probe for these, and try again
        if not os.path.lexists(name):
            return errno.ENOENT
        self._journal.note(Effect.CONNECTION, name)
        return errno.ENETUNREACH

    def _judge_server(self, host: str, port: int) -> int:
        if port == _DNS or self._is_named(host, port):
            return 0
        if _is_local(host):
            if not (owners := _listeners(port)):
                return errno.ECONNREFUSED  # a rank that is early will try again
            if all(owner and is_inside(owner) for owner in owners):
                return 0
        if port:  # with none, the C library only asks for a route
            self._journal.note(Effect.CONNECTION, authority(host, port))
        return errno.ENETUNREACH


def authority(host: str, port: int | None) -> str:
    return (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")


def _address_of(call: Call) -> bytes:
    if call.syscall.action is Action.SEND_MESSAGE:
        address, length = _MESSAGE.unpack(call.read(call.arguments[1], _MESSAGE.size))
    else:
        first = 4 if call.syscall.action is Action.SEND else 1
        address, length = call.arguments[first], call.integer(first + 1)
    return call.read(address, length) if address else b""


def _addresses(name: str) -> set[str]:
    with suppress(OSError):
        return {str(entry[4][0]) for entry in socket.getaddrinfo(name, None)}
    return set()


def _is_local(host: str) -> bool:
    with suppress(ValueError):
        if (ip := ipaddress.ip_address(host)).is_loopback or ip.is_unspecified:
            return True
    own = (one.address.partition("%")[0] for card in psutil.net_if_addrs().values() for one in card)
    return host in ("localhost", socket.gethostname(), *own)


def _listeners(port: int) -> list[int | None]:
    """The processes that listen on a port of this machine; None for another user's."""
    with suppress(psutil.Error):
        sockets = (one for one in psutil.net_connections() if one.laddr and one.laddr.port == port)
        return [one.pid for one in sockets if one.status in (psutil.CONN_LISTEN, psutil.CONN_NONE)]
    return []
