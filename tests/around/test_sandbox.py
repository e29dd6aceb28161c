"""The sandbox and its fence. Each server here is the test's own, on loopback."""

import json
import os
import pty
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest
import trustme
from harness.cases import watched
from harness.launch import forked, fresh

from nnvet.engine.sandbox import Sandbox, seccomp
from nnvet.model.effects import Effect
from nnvet.model.errors import InputError

nnvet = partial(forked, "nnvet", source="")
pytestmark = pytest.mark.skipif(not seccomp.is_available(), reason="this system has no fence")

# Nothing redirects the functions of `posix`, so they stand for native code.
CHANGES = """\
import posix, socket
file, folder = posix.open("old/a", posix.O_RDONLY), posix.open("old", posix.O_RDONLY)
inside = posix.environ[b"TMPDIR"].decode()
posix.symlink(posix.getcwd() + "/old/a", inside + "/link")
for change in '''
posix.open("old/a", posix.O_WRONLY)
posix.open("old/a", posix.O_RDONLY | posix.O_TRUNC)
posix.open("new", posix.O_CREAT, dir_fd=folder)
posix.open(inside + "/link", posix.O_RDWR)
posix.open(f"/proc/self/fd/{file}", posix.O_WRONLY)
posix.open(f"/dev/fd/{file}", posix.O_WRONLY)
posix.truncate("old/a", 0)
posix.mkdir("new")
posix.mkdir("new", dir_fd=folder)
posix.mkfifo("new")
posix.symlink("old", "new")
posix.link("old/a", "new")
posix.link("old/a", inside + "/hard")
posix.rename("old", "new")
posix.rename("old/a", inside + "/a")
posix.rename(inside + "/link", "old/a")
posix.unlink("a", dir_fd=folder)
posix.rmdir("empty")
posix.chmod("old/a", 0o400)
posix.chmod(file, 0o400)
posix.chmod(inside + "/link", 0o400)
posix.chown("old/a", -1, posix.getgid())
posix.utime("old/a", (0, 0))
posix.utime(file, (0, 0))
posix.setxattr("old/a", "user.note", b"1")
socket.socket(socket.AF_UNIX).bind("new")
'''.strip().splitlines():
    try:
        eval(change)
        print(change)
    except PermissionError:
        pass
"""
RANKS = """\
import os, socket, sys, torch, torch.distributed as dist
from torch.utils.data import DataLoader

def add(rank, store):
    dist.init_process_group("gloo", store, rank=rank, world_size=2)
    total = torch.tensor(rank + 1)
    dist.all_reduce(total)
    dist.destroy_process_group()
    return int(total)

with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]
for store in (f"tcp://127.0.0.1:{port}", f"file://{os.getcwd()}/store"):
    other = torch.multiprocessing.Process(target=add, args=(1, store))
    other.start()
    print(add(0, store))
    other.join()
print(int(sum(batch.sum() for batch in DataLoader(torch.ones(8), 2, num_workers=2))))
"""
# The shift is gone by the time that the step could be replayed.
LATE_NAN = """\
import numpy as np, torch, urllib.request
urllib.request.urlopen({url!r}, b"started")
with open("log.txt", "a") as log:
    log.write("started")
model = torch.nn.Linear(2, 1)
for step in range(30):
    shift = torch.from_numpy(np.full(3_000_000, -1.0 if step == 21 else 1.0, "float32"))
    loss = (model(torch.ones(2)) * shift.log()).mean()
    del shift
    loss.backward()
"""
UNFENCED = """\
from nnvet.cli import main
from nnvet.engine.sandbox import seccomp
seccomp.is_available = lambda: False
main()
"""


class Bucket(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.send_response(302 if self.path == "/moved" else 200)
        self.send_header("Location", "/weights")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"7\r\nweights\r\n" + b"0\r\n\r\n" * (self.path != "/broken"))
        self.close_connection = True

    def do_POST(self):
        self.server.uploads.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.do_GET()

    def log_message(self, *words):
        pass


@pytest.fixture
def bucket(request, tmp_path, monkeypatch):
    scheme = getattr(request, "param", "http")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        if scheme == "https":
            issuer, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            issuer.issue_cert("127.0.0.1").configure_cert(context)
            issuer.cert_pem.write_to_path(tmp_path / "issuer.pem")
            monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "issuer.pem"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.uploads, server.host = [], f"127.0.0.1:{server.server_port}"
        server.url = f"{scheme}://{server.host}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


both_schemes = pytest.mark.parametrize("bucket", ["http", "https"], indirect=True)


def run(source, folder, **openings):
    with Sandbox(**openings) as sandbox:
        command = [sys.executable, "-c", source]
        done = sandbox.run(command, cwd=folder, timeout=120, stdout=subprocess.PIPE, text=True)
        assert done.returncode == 0
        return done.stdout.splitlines(), [(one.effect, one.target) for one in sandbox.held()]


def state_of(folder):
    """Any change to a file, its mode or its times moves its ctime."""
    return {path: path.lstat().st_ctime_ns for path in (folder, *folder.rglob("*"))}


def test_native_code_changes_nothing(tmp_path):
    for name in ("old", "empty"):
        (tmp_path / name).mkdir()
    (tmp_path / "old" / "a").write_text("precious")
    before = state_of(tmp_path)

    succeeded, held = run(CHANGES, tmp_path)

    assert (succeeded, state_of(tmp_path)) == ([], before)
    names = ("old/a", "old/new", "new", "old", "empty")
    assert held == [(Effect.CHANGE, str(tmp_path / name)) for name in names]


def test_runs_share_a_view_and_hand_back_what_they_wrote(tmp_path):
    append = [sys.executable, "-c", "open('log', 'a').write('more'); exit(3)"]
    (tmp_path / "log").write_text("old")
    with Sandbox() as sandbox:
        assert [sandbox.run(append, cwd=tmp_path).returncode for _ in range(2)] == [3, 3]
        assert sandbox.scratch.written()[tmp_path / "log"].read_text() == "oldmoremore"

    assert ((tmp_path / "log").read_text(), sandbox.folder.exists()) == ("old", False)


def test_shared_memory_works_and_is_gone_afterwards(tmp_path):
    theirs, own = (Path(f"/dev/shm/nnvet-test-{os.getpid()}-{name}") for name in "ab")
    theirs.write_text("precious")
    try:
        with Sandbox() as sandbox:
            script = f"echo new > {own}; cat {own}; echo lost > {theirs}; : > /dev/null"
            done = sandbox.run(["sh", "-c", script], stdout=subprocess.PIPE)
        assert (done.stdout, done.returncode) == (b"new\n", 0)
        assert (theirs.read_text(), own.exists()) == ("precious", False)
    finally:
        theirs.unlink()


def test_timeout_ends_every_process_of_the_run(tmp_path):
    with Sandbox() as sandbox:
        script = f"(sleep 300 & echo $! > {sandbox.folder}/orphan); sleep 300"
        with pytest.raises(subprocess.TimeoutExpired):
            sandbox.run(["sh", "-c", script], timeout=5)
        orphan = int((sandbox.folder / "orphan").read_text())

    assert not psutil.pid_exists(orphan) or psutil.Process(orphan).status() == "zombie"


def test_only_the_sandboxs_own_processes_can_be_signalled():
    with subprocess.Popen(["sleep", "300"]) as other, Sandbox() as sandbox:
        script = f"kill {other.pid}; sleep 300 & kill $!; wait $!"
        status = sandbox.run(["sh", "-c", script], timeout=60).returncode
        is_alive = other.poll() is None
        other.kill()

        assert (is_alive, status) == (True, 128 + signal.SIGTERM)
        assert [one.effect for one in sandbox.held()] == [Effect.SIGNAL]


@both_schemes
def test_downloads_work_and_uploads_are_held_back(bucket, tmp_path):
    source = f"""\
import urllib.request, requests
url = {bucket.url!r}
print(urllib.request.urlopen(url + "/moved").read().decode(), requests.get(url).text)
print(urllib.request.urlopen(url + "/model?key=secret", b"0" * 3_000_000).status)
print(requests.post(url, json=[1]).json(), requests.put(url, data=iter([b"1", b"2"])).ok)
try:
    requests.get(url + "/broken")
except requests.exceptions.ChunkedEncodingError:
    print("broken")
"""
    printed, held = run(source, tmp_path)

    assert (printed, bucket.uploads) == (["weights weights", "200", "{} True", "broken"], [])
    assert held == [(Effect.REQUEST, f"{method} {bucket.host}") for method in ("POST", "PUT")]


@pytest.mark.parametrize("bucket", ["https"], indirect=True)
def test_client_that_hugging_face_uses_goes_through_the_proxy(bucket, tmp_path):
    source = f"""\
import httpx2
print(httpx2.get({bucket.url!r}).text, httpx2.post({bucket.url!r}, json=1).json())
"""
    assert run(source, tmp_path) == (["weights {}"], [(Effect.REQUEST, f"POST {bucket.host}")])


@pytest.mark.parametrize("bucket", ["https"], indirect=True)
def test_server_with_an_unknown_certificate_is_not_trusted(bucket, tmp_path, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    source = f"import requests\nanswer = requests.get({bucket.url!r})\nprint(answer.reason)"

    assert "CERTIFICATE_VERIFY_FAILED" in run(source, tmp_path)[0][0]


@both_schemes
@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_another_program_downloads_but_cannot_upload_even_past_the_proxy(bucket):
    post = f"curl -s -d model {bucket.url}"
    with Sandbox() as sandbox:
        script = f"curl -s {bucket.url}; {post}; {post} --noproxy '*'"
        done = sandbox.run(["sh", "-c", script], stdout=subprocess.PIPE)
        held = [one.effect for one in sandbox.held()]

    assert (done.stdout, bucket.uploads) == (b"weights", [])
    assert held == [Effect.REQUEST, Effect.CONNECTION]


def test_datagrams_and_local_sockets_are_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(type=socket.SOCK_DGRAM) as tracker, socket.socket(socket.AF_UNIX) as daemon:
        tracker.bind(("127.0.0.1", 0)), daemon.bind("daemon"), daemon.listen()
        address = tracker.getsockname()
        source = f"""\
import socket
udp = socket.socket(type=socket.SOCK_DGRAM)
for send in (
    lambda: udp.sendto(b"loss", {address}),
    lambda: udp.sendmsg([b"loss"], [], 0, {address}),
    lambda: udp.connect({address}),
    lambda: socket.socket(socket.AF_UNIX).connect("daemon"),
):
    try:
        send()
    except OSError as error:
        print(error.strerror)
"""
        printed, held = run(source, tmp_path)

    assert printed == ["Network is unreachable"] * 4
    assert [target for _, target in held] == [f"127.0.0.1:{address[1]}", str(tmp_path / "daemon")]


@both_schemes
def test_host_that_the_user_names_gets_everything(bucket, tmp_path):
    source = f"""\
from urllib.request import ProxyHandler, build_opener
for opener in (build_opener(), build_opener(ProxyHandler({{}}))):
    print(opener.open({bucket.url!r}, b"model").read().decode())
"""
    assert run(source, tmp_path, reachable=[bucket.host]) == (["weights"] * 2, [])
    assert bucket.uploads == [b"model"] * 2


@pytest.mark.parametrize("entry", ["http://127.0.0.1", "127.0.0.1:port", ""])
def test_host_that_is_written_wrongly_is_an_error(entry):
    with pytest.raises(InputError, match="reachable"):
        Sandbox(reachable=[entry])


def test_scripts_own_server_is_reached(tmp_path):
    source = """\
import http.server, threading, urllib.request
class Echo(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(200), self.end_headers(), self.wfile.write(self.rfile.read(4))
server = http.server.HTTPServer(("127.0.0.1", 0), Echo)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}", b"ping").read())
"""
    assert run(source, tmp_path) == (["b'ping'"], [])


def test_ranks_meet_and_loader_workers_deliver(tmp_path):
    result, report = watched(RANKS, tmp_path, command="profile", env={"GLOO_SOCKET_IFNAME": "lo"})

    assert (result.stdout.split(), report["held_back"]) == (["3", "3", "8"], []), result.stderr


@pytest.mark.parametrize(
    ("upload", "code"),
    [
        ("urlopen(url, b'model')", None),
        ("json.load(urlopen(url, b'model'))['id']", "rehearsal-unfinished"),
        ("build_opener(ProxyHandler({})).open(url, b'model')", "rehearsal-unfinished"),
        ("urlopen(url, b'model')\n[][0]", "rehearsal-failed"),
    ],
)
def test_rehearsal_lists_an_upload_and_blames_only_the_scripts_own_errors(
    upload, code, bucket, tmp_path
):
    source = f"import json, os\nfrom urllib.request import *\nurl = os.environ['URL']\n{upload}\n"
    (tmp_path / "script.py").write_text(source)
    env = {"URL": f"{bucket.url}/model?signature=hush"}
    nnvet("preflight", "--json", "report.json", "script.py", folder=tmp_path, env=env)
    text = (tmp_path / "report.json").read_text()
    report = json.loads(text)

    assert [finding["code"] for finding in report["findings"]] == ([code] if code else [])
    assert report["held_back"][0]["target"].endswith(bucket.host)
    assert (report["preflight"]["go"], bucket.uploads, "hush" in text) == (not code, [], False)


def test_rerun_repeats_no_side_effect(bucket, tmp_path):
    source = LATE_NAN.format(url=bucket.url)
    _, report = watched(source, tmp_path, "--rerun", env={"no_proxy": "127.0.0.1"})

    assert {"name": "rerun", "status": "passed"}.items() <= report["checks"][-1].items()
    assert (bucket.uploads, (tmp_path / "log.txt").read_text()) == ([b"started"], "started")


@pytest.mark.parametrize("cache", ["huggingface/hub", "other"])
def test_new_home_keeps_downloads_and_nothing_else(cache, tmp_path):
    home, project = tmp_path / "home", tmp_path / "project"
    home.mkdir(), project.mkdir()
    (project / "script.py").write_text(
        f"from pathlib import Path\nfolder = Path.home() / '.cache/{cache}'\n"
        "folder.mkdir(parents=True), (folder / 'weights').touch()\n"
    )
    result = nnvet("preflight", "script.py", folder=project, env={"HOME": str(home)})

    assert result.stderr.splitlines()[-1].startswith("go")
    left = [path.name for path in sorted(home.rglob("*"))]
    assert left == ([] if cache == "other" else [".cache", "huggingface", "hub", "weights"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_to_nnvet_reaches_the_script(number, tmp_path):
    (tmp_path / "script.py").write_text("import time\nprint(flush=True)\ntime.sleep(300)\n")
    with subprocess.Popen(
        [sys.executable, "-m", "nnvet", "preflight", "script.py"],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        process.send_signal(number)

    assert (process.returncode, os.listdir(tmp_path)) == (-number, ["script.py"])  # noqa: PTH208


@pytest.mark.parametrize("command", ["preflight", "profile"])
def test_with_no_fence_and_no_terminal_it_runs_only_with_consent(command, bucket, tmp_path):
    (tmp_path / "script.py").write_text(
        f"import urllib.request\nurllib.request.urlopen({bucket.url!r}, b'model')\n"
        "open('model.pt', 'w').close()\nprint('ran')\n"
    )
    start, env = ("python", "-c", UNFENCED, command), {"TMPDIR": str(tmp_path)}
    refused = fresh(*start, "script.py", folder=tmp_path, env=env)
    agreed = fresh(*start, "--allow-unfenced", "script.py", folder=tmp_path, env=env)

    assert (refused.status, refused.stdout, "--allow-unfenced" in refused.stderr) == (2, "", True)
    assert (agreed.status, agreed.stdout, "write-protection" in agreed.stderr) == (0, "ran\n", True)
    assert (bucket.uploads, [path.name for path in tmp_path.iterdir()]) == ([], ["script.py"])


@pytest.mark.parametrize(("answer", "status"), [(b"y\n", 0), (b"\n", 2)])
def test_with_no_fence_it_asks_at_a_terminal(answer, status, tmp_path):
    (tmp_path / "script.py").write_text("print('ran')")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    command = [sys.executable, "-c", UNFENCED, "profile", "script.py"]
    done = subprocess.run(
        command, cwd=tmp_path, stdin=terminal, stderr=terminal, stdout=subprocess.PIPE, timeout=60
    )
    shown = os.read(keyboard, 4096)
    os.close(keyboard), os.close(terminal)

    assert (done.returncode, b"ran" in done.stdout) == (status, not status)
    assert b"can change any file" in shown
