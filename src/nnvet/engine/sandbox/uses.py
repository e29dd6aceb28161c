"""The functions that touch files, and what each does with its arguments."""

import os
import sys
from enum import Enum, auto


class Use(Enum):
    """What a function does with an argument that is a path."""

    READ = auto()
    READ_FILE = auto()  # its contents, which may be the script's data
    READ_TABLE = auto()  # a table under any name, or a folder of its parts
    READ_LINK = auto()  # without following a last link
    READ_TREE = auto()  # a folder or a prefix, in native code
    OPEN = auto()  # as the next argument, a mode or flags, says
    WRITE = auto()
    UPDATE = auto()
    WRITE_TREE = auto()  # making the folders that it needs
    CREATE = auto()  # what must not exist yet
    MOVE_FROM = auto()
    MOVE_TO = auto()
    LIST = auto()
    REMOVE = auto()  # a file
    REMOVE_EMPTY = auto()
    REMOVE_TREE = auto()
    REMOVE_ANY = auto()


Uses = tuple[Use | None, ...]  # by position; None for `self` and other arguments

# Under each module, the functions that reach files by no other function listed here.
FUNCTIONS: dict[str, dict[str, Uses]] = {
    "builtins": {"open": (Use.OPEN,)},
    "io": {"open": (Use.OPEN,), "open_code": (Use.READ,)},
    "tokenize": {"_builtin_open": (Use.OPEN,)},  # for linecache and inspect
    "os": {
        "open": (Use.OPEN,),
        "mkdir": (Use.CREATE,),
        "rmdir": (Use.REMOVE_EMPTY,),
        "link": (Use.UPDATE, Use.CREATE),
        "symlink": (None, Use.CREATE),
        **dict.fromkeys(("stat", "statvfs", "access", "chdir"), (Use.READ,)),
        **dict.fromkeys(("listxattr", "getxattr"), (Use.READ,)),
        **dict.fromkeys(("lstat", "readlink"), (Use.READ_LINK,)),
        **dict.fromkeys(("listdir", "scandir"), (Use.LIST,)),
        **dict.fromkeys(("remove", "unlink"), (Use.REMOVE,)),
        **dict.fromkeys(("rename", "replace"), (Use.MOVE_FROM, Use.MOVE_TO)),
        **dict.fromkeys(("chmod", "chown", "utime", "truncate", "setxattr"), (Use.UPDATE,)),
    },
    "shutil": {"rmtree": (Use.REMOVE_TREE,)},
    "tarfile": {"bltn_open": (Use.OPEN,)},
    "bz2": {"_builtin_open": (Use.OPEN,)},
    "numpy.lib._datasource": {"open": (Use.OPEN,)},
    "sqlite3": dict.fromkeys(("connect", "dbapi2.connect"), (Use.UPDATE,)),
    "h5py": {"File.__init__": (None, Use.OPEN)},
    "safetensors": {"serialize_file": (None, Use.WRITE), "safe_open": (Use.READ,)},
    "tokenizers": {"Tokenizer.save": (None, Use.WRITE), "Tokenizer.from_file": (Use.READ,)},
    "cv2": {"imwrite": (Use.WRITE,), "imread": (Use.READ,)},
    "pyarrow.csv": {"write_csv": (None, Use.WRITE), "read_csv": (Use.READ_FILE,)},
    "pyarrow.parquet": {
        "ParquetWriter.__init__": (None, Use.WRITE),
        "ParquetFile.__init__": (None, Use.READ_FILE),
        "read_table": (Use.READ_TABLE,),
    },
    "pyarrow.json": {"read_json": (Use.READ_FILE,)},
    "pyarrow.dataset": {"dataset": (Use.READ_TABLE,)},
    "torch": {
        **dict.fromkeys(("load", "jit.load"), (Use.READ,)),
        "save": (None, Use.WRITE),
        "distributed.FileStore.__init__": (None, Use.UPDATE),
        "jit.RecursiveScriptModule.save": (None, Use.WRITE),
        "jit.ScriptModule.save": (None, Use.WRITE),
    },
    "tensorflow": {
        "io.gfile.GFile.__init__": (None, Use.OPEN),
        "io.gfile.copy": (Use.READ, Use.WRITE),
        "io.gfile.rename": (Use.MOVE_FROM, Use.MOVE_TO),
        "io.TFRecordWriter.__init__": (None, Use.WRITE),
        "train.CheckpointManager.__init__": (None, None, Use.WRITE_TREE),
        "saved_model.save": (None, Use.WRITE_TREE),
        "summary.create_file_writer": (Use.WRITE_TREE,),
        **dict.fromkeys(("io.gfile.exists", "io.gfile.isdir"), (Use.READ,)),
        **dict.fromkeys(("io.gfile.remove", "io.gfile.rmtree"), (Use.REMOVE_ANY,)),
        **dict.fromkeys(("io.gfile.makedirs", "io.write_file"), (Use.WRITE_TREE,)),
        **dict.fromkeys(("train.latest_checkpoint", "saved_model.load"), (Use.READ_TREE,)),
        **dict.fromkeys(
            ("train.Checkpoint.save", "train.Checkpoint.write"), (None, Use.WRITE_TREE)
        ),
        **dict.fromkeys(
            ("train.Checkpoint.restore", "train.Checkpoint.read"), (None, Use.READ_TREE)
        ),
    },
    "orbax.checkpoint": {
        **dict.fromkeys(("Checkpointer.save", "AsyncCheckpointer.save"), (None, Use.WRITE_TREE)),
        **dict.fromkeys(("Checkpointer.restore", "Checkpointer.metadata"), (None, Use.READ_TREE)),
    },
}
# On Windows, newer Pythons have native forms of these, which call none of the above.
FUNCTIONS["os"] |= {
    f"path.{name}": (use,)
    for name, use in {
        **dict.fromkeys(("exists", "isdir", "isfile"), Use.READ),
        **dict.fromkeys(("lexists", "islink"), Use.READ_LINK),
    }.items()
    if getattr(os.path, name).__module__ not in ("genericpath", os.path.__name__)
}
if sys.platform == "win32":
    FUNCTIONS["_winapi"] = {"CopyFile2": (Use.READ, Use.WRITE)}
