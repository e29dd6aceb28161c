"""The Linux system calls that can change something outside a process, and their arguments."""

from dataclasses import dataclass
from enum import Enum, auto


class Action(Enum):
    OPEN = auto()
    CREATE = auto()  # what must not exist yet
    CHANGE = auto()  # the size, mode, owner, times or attributes of what exists
    REMOVE = auto()
    MOVE = auto()  # or link: either gives the first file a second name
    BIND = auto()
    CONNECT = auto()
    SEND = auto()
    SEND_MESSAGE = auto()
    SIGNAL = auto()


# The positions of a folder's descriptor and of a path that starts there. Either may be missing.
PathArguments = tuple[int | None, int | None]
_PLAIN, _AT, _DESCRIPTOR = (None, 0), (0, 1), (0, None)


@dataclass(frozen=True)
class Syscall:
    numbers: tuple[int | None, int | None]  # in the order of MACHINES
    action: Action
    paths: tuple[PathArguments, ...] = ()
    follows: bool = False  # a link at the end of the path
    flags: int | None = None  # the position of those that say how to open, or not to follow


MACHINES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}  # with their AUDIT_ARCH
WATCHED = {
    "open": Syscall((2, None), Action.OPEN, (_PLAIN,), follows=True, flags=1),
    "openat": Syscall((257, 56), Action.OPEN, (_AT,), follows=True, flags=2),
    "creat": Syscall((85, None), Action.OPEN, (_PLAIN,), follows=True),
    "mkdir": Syscall((83, None), Action.CREATE, (_PLAIN,)),
    "mkdirat": Syscall((258, 34), Action.CREATE, (_AT,)),
    "mknod": Syscall((133, None), Action.CREATE, (_PLAIN,)),
    "mknodat": Syscall((259, 33), Action.CREATE, (_AT,)),
    "symlink": Syscall((88, None), Action.CREATE, ((None, 1),)),
    "symlinkat": Syscall((266, 36), Action.CREATE, ((1, 2),)),
    "rmdir": Syscall((84, None), Action.REMOVE, (_PLAIN,)),
    "unlink": Syscall((87, None), Action.REMOVE, (_PLAIN,)),
    "unlinkat": Syscall((263, 35), Action.REMOVE, (_AT,)),
    "rename": Syscall((82, None), Action.MOVE, (_PLAIN, (None, 1))),
    "renameat": Syscall((264, 38), Action.MOVE, (_AT, (2, 3))),
    "renameat2": Syscall((316, 276), Action.MOVE, (_AT, (2, 3))),
    "link": Syscall((86, None), Action.MOVE, (_PLAIN, (None, 1))),
    "linkat": Syscall((265, 37), Action.MOVE, (_AT, (2, 3)), flags=4),
    "truncate": Syscall((76, 45), Action.CHANGE, (_PLAIN,), follows=True),
    "chmod": Syscall((90, None), Action.CHANGE, (_PLAIN,), follows=True),
    "fchmod": Syscall((91, 52), Action.CHANGE, (_DESCRIPTOR,)),
    "fchmodat": Syscall((268, 53), Action.CHANGE, (_AT,), follows=True),
    "chown": Syscall((92, None), Action.CHANGE, (_PLAIN,), follows=True),
    "fchown": Syscall((93, 55), Action.CHANGE, (_DESCRIPTOR,)),
    "lchown": Syscall((94, None), Action.CHANGE, (_PLAIN,)),
    "fchownat": Syscall((260, 54), Action.CHANGE, (_AT,), follows=True, flags=4),
    "utime": Syscall((132, None), Action.CHANGE, (_PLAIN,), follows=True),
    "utimes": Syscall((235, None), Action.CHANGE, (_PLAIN,), follows=True),
    "futimesat": Syscall((261, None), Action.CHANGE, (_AT,), follows=True),
    "utimensat": Syscall((280, 88), Action.CHANGE, (_AT,), follows=True, flags=3),
    "setxattr": Syscall((188, 5), Action.CHANGE, (_PLAIN,), follows=True),
    "lsetxattr": Syscall((189, 6), Action.CHANGE, (_PLAIN,)),
    "fsetxattr": Syscall((190, 7), Action.CHANGE, (_DESCRIPTOR,)),
    "removexattr": Syscall((197, 14), Action.CHANGE, (_PLAIN,), follows=True),
    "lremovexattr": Syscall((198, 15), Action.CHANGE, (_PLAIN,)),
    "fremovexattr": Syscall((199, 16), Action.CHANGE, (_DESCRIPTOR,)),
    "bind": Syscall((49, 200), Action.BIND),
    "connect": Syscall((42, 203), Action.CONNECT),
    "sendto": Syscall((44, 206), Action.SEND),
    "sendmsg": Syscall((46, 211), Action.SEND_MESSAGE),
    "sendmmsg": Syscall((307, 269), Action.SEND_MESSAGE),
    "kill": Syscall((62, 129), Action.SIGNAL),
}
# These fail as on a kernel that lacks them, and a program then takes an older way or gives up.
ABSENT = {
    "io_uring_setup": (425, 425),
    "openat2": (437, 437),
    "open_by_handle_at": (304, 265),
    "pidfd_send_signal": (424, 424),
    "mount": (165, 40),
    "umount2": (166, 39),
    "reboot": (169, 142),
}
FIRST_UNKNOWN = 452  # so does every call that is newer than Linux 6.5
