import os
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import pytest

from rainshed.db.postgres import privileges, programs, sockets
from rainshed.db.postgres.cluster import PrivateCluster
from rainshed.errors import ServiceError

pytestmark = pytest.mark.slow

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root has root to drop")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's /proc and prctl")

PRELUDE = """
import os, sys
from pathlib import Path
import psycopg
from rainshed.db.postgres.cluster import PrivateCluster
cluster = PrivateCluster(Path(sys.argv[1]))
"""
STAY = "print(cluster.start(), flush=True); sys.stdin.read()"


def ask(url, query):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(query)
        return cursor.fetchone()[0] if cursor.description else None


def postmaster(folder):
    return psutil.Process(int((folder / "data/postmaster.pid").read_text().split()[0]))


def eventually(condition):
    while not condition():
        time.sleep(0.01)


@pytest.fixture(scope="module")
def stopped_cluster(tmp_path_factory):
    cluster = PrivateCluster(tmp_path_factory.mktemp("original") / "postgres")
    ask(cluster.start(), "CREATE TABLE kept AS SELECT 42 AS answer")
    cluster.leave()
    return cluster.folder


@pytest.fixture
def folder(stopped_cluster, tmp_path):
    """A copy, which is quicker than initdb and shows that a home can move."""
    yield shutil.copytree(stopped_cluster, tmp_path / "postgres")
    shutil.rmtree(tmp_path / "postgres", ignore_errors=True)


@pytest.fixture
def user():
    users = []

    def make(folder):
        users.append(PrivateCluster(folder))
        return users[-1]

    yield make
    for cluster in users:
        cluster.leave()


@pytest.fixture
def process():
    processes = []

    def spawn(folder, script, **options):
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script), folder]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen(command, **pipes, **options))
        return processes[-1]

    yield spawn
    for child in processes:
        with child:
            pass


def test_the_database_is_private_and_fit_for_prefect(folder, user, monkeypatch):
    monkeypatch.setenv("PGPORT", "1")
    monkeypatch.setenv("PGDATA", str(folder / "elsewhere"))
    url = user(folder).start()
    assert ask(url, "SELECT current_database() || ' ' || current_user") == "rainshed rainshed"
    assert ask(url, "SHOW server_encoding") == "UTF8"
    assert ask(url, "SHOW timezone") == "UTC"
    assert ask(url, "SELECT 'TROMSØ' ILIKE 'tromsø'")
    assert int(ask(url, "SHOW max_connections")) > 100 + 4 * os.cpu_count()
    ask(url, "CREATE EXTENSION pg_trgm")
    assert ask(url, "SELECT similarity('rain', 'rain')") == 1
    assert ask(url, "SHOW listen_addresses") == ""
    assert stat.S_IMODE((folder / "data").stat().st_mode) == 0o700
    assert os.getsid(postmaster(folder).pid) != os.getsid(0)


def test_asking_and_leaving_start_nothing(tmp_path, user):
    cluster = user(tmp_path / "postgres")
    assert not cluster.is_running()
    cluster.leave()
    assert list(tmp_path.iterdir()) == []


def test_the_last_user_to_leave_stops_it(folder, user):
    first, second = user(folder), user(folder)
    url = first.start()
    server = postmaster(folder)
    assert second.start() == first.start() == url
    assert postmaster(folder) == server
    first.leave()
    first.leave()
    assert ask(url, "SELECT answer FROM kept") == 42
    second.leave()
    assert not second.is_running()
    assert not (folder / "data/postmaster.pid").exists()
    assert ask(first.start(), "SELECT answer FROM kept") == 42


def test_it_outlives_its_starter_and_a_killed_user_does_not_count(folder, user, process):
    starter = process(folder, STAY)
    url = starter.stdout.readline().strip()
    cluster = user(folder)
    cluster.start()
    starter.kill()
    starter.wait()
    assert ask(url, "SELECT answer FROM kept") == 42
    cluster.leave()
    assert not cluster.is_running()


def test_a_fork_is_no_user(folder, process):
    script = """
        cluster.start()
        if os.fork() == 0:
            sys.exit()
        os.wait()
        print(cluster.is_running(), flush=True)
        if os.fork() == 0:
            sys.stdin.read()
            os._exit(0)
    """
    parent = process(folder, script)
    assert parent.stdout.readline() == "True\n"
    assert parent.wait() == 0
    assert not PrivateCluster(folder).is_running()


def test_processes_and_threads_may_all_be_first(tmp_path, user, process):
    folder = tmp_path / "home/postgres"
    others = [process(folder, STAY) for _ in range(2)]
    shared = user(folder)
    users = [shared, shared, user(folder)]
    with ThreadPoolExecutor() as threads:
        urls = set(threads.map(PrivateCluster.start, users))
    (url,) = urls | {other.stdout.readline().strip() for other in others}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    for cluster in users:
        cluster.leave()
    assert ask(url, "SELECT 1") == 1
    for other in others:
        other.stdin.close()
    assert [other.wait() for other in others] == [0, 0]
    assert not shared.is_running()


def test_a_killed_initdb_leaves_nothing_in_the_way(tmp_path, user, process):
    folder = tmp_path / "postgres"
    starter = process(folder, STAY, start_new_session=True)
    eventually(lambda: any(folder.glob("*/global/pg_control")))
    os.killpg(starter.pid, signal.SIGKILL)
    starter.wait()
    assert not (folder / "data").exists()
    assert ask(user(folder).start(), "SELECT 1") == 1


@on_linux
def test_it_returns_after_kill_9_despite_a_zombie_and_a_busy_backend(folder, user, process):
    # Orphans fall to this process, which reaps none: a container's first process, in effect.
    negligent = """
        import ctypes
        PR_SET_CHILD_SUBREAPER = 36
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        if os.fork() == 0:
            cluster.start()
            os._exit(0)
        os.wait()
        print(flush=True)
        sys.stdin.read()
    """
    process(folder, negligent).stdout.readline()
    cluster = user(folder)
    url = cluster.start()
    ask(url, "UPDATE kept SET answer = 43")
    with psycopg.connect(url, autocommit=True) as busy:
        backend = psutil.Process(busy.info.backend_pid)
        busy.pgconn.send_query(b"DO $$ BEGIN LOOP END LOOP; END $$")
        eventually(lambda: backend.cpu_times().user > 0.1)
        server = postmaster(folder)
        server.kill()
        eventually(lambda: server.status() == psutil.STATUS_ZOMBIE)
        try:
            assert not cluster.is_running()
            assert ask(cluster.start(), "SELECT answer FROM kept") == 43
            assert backend.status() == psutil.STATUS_ZOMBIE
        finally:
            backend.kill()
            busy.close()


def test_start_waits_out_the_recovery_from_a_killed_backend(folder, user):
    cluster = user(folder)
    url = cluster.start()
    with suppress(psycopg.OperationalError), psycopg.connect(url) as connection:
        backend = psutil.Process(connection.info.backend_pid)
        backend.kill()
        eventually(lambda: not backend.is_running())
    assert ask(cluster.start(), "SELECT answer FROM kept") == 42


@pytest.mark.parametrize(
    "name", ["long" * 40, """a b,c 'd' "e" $f 100% ø:&?"""], ids=["long", "odd"]
)
def test_any_path_will_do(name, tmp_path, user):
    cluster = user(tmp_path / name / "postgres")
    url = cluster.start()
    assert ask(url, "SHOW data_directory") == str(tmp_path / name / "postgres/data")
    link = Path(psycopg.conninfo.conninfo_to_dict(url)["host"])
    link.unlink()  # as a cleaner of /tmp would
    assert ask(cluster.start(), "SELECT 1") == 1
    cluster.leave()
    assert not link.is_symlink()


def test_a_link_is_not_put_where_others_could_change_it(tmp_path, user, monkeypatch):
    monkeypatch.setattr(sockets, "LINKS_PARENT", tmp_path)
    links = tmp_path / f"rainshed-{os.geteuid()}"
    links.mkdir()
    links.chmod(0o777)
    with pytest.raises(ServiceError, match="not a private folder"):
        user(tmp_path / "a,b").start()


def test_old_logs_go_at_the_start(folder, user):
    old = folder / "data/log/old.log"
    old.touch()
    os.utime(old, (0, 0))
    user(folder).start()
    assert not old.exists()


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("postgresql.auto.conf", "shared_buffers = 'lots'", "shared_buffers"),
        ("pg_hba.conf", "nonsense", "pg_hba.conf"),
        ("PG_VERSION", "", "not a complete Postgres cluster"),
    ],
)
def test_a_failed_start_gives_the_cause(file, content, cause, folder, user):
    (folder / "data" / file).write_text(content)
    with pytest.raises(ServiceError, match=cause):
        user(folder).start()


def test_a_home_that_cannot_be_made_is_named(tmp_path, user):
    (tmp_path / "file").touch()
    with pytest.raises(ServiceError, match="Choose a home"):
        user(tmp_path / "file/postgres").start()


@as_root
@pytest.mark.parametrize("way", privileges.WAYS_TO_DROP_ROOT, ids=lambda way: way.name)
def test_each_way_to_drop_root_serves_a_closed_home(way, tmp_path, user, monkeypatch):
    if subprocess.run([*way.prefix, "true"], capture_output=True).returncode:
        pytest.skip(f"this machine does not allow {way.name}")
    tmp_path.chmod(0o700)
    cluster = user(tmp_path / "postgres")
    with monkeypatch.context() as patch:
        patch.setattr(privileges, "WAYS_TO_DROP_ROOT", (way,))
        ask(cluster.start(), "CREATE TABLE kept AS SELECT 42 AS answer")
    assert postmaster(cluster.folder).uids().real == way.owner
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o700
    cluster.leave()
    # The next container may allow another way.
    assert ask(cluster.start(), "SELECT answer FROM kept") == 42


@as_root
def test_root_is_told_when_no_way_works(folder, user, monkeypatch, tmp_path):
    found = programs.find_programs(None)
    monkeypatch.setattr(programs, "USUAL_PLACES", (str(found),))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ServiceError, match=r"unshare: .*setpriv.*as an ordinary user"):
        user(folder).start()


@as_root
def test_an_ordinary_user_needs_no_privilege(process):
    # Root is dropped after the imports, since the interpreter may lie in root's home.
    script = """
        os.setgroups([])
        os.setgid(65534)
        os.setuid(65534)
        with psycopg.connect(cluster.start()) as connection:
            print(connection.execute("SELECT 1").fetchone()[0], flush=True)
        sys.stdin.read()
    """
    found = programs.find_programs(None)
    if not all(parent.stat().st_mode & stat.S_IXOTH for parent in found.parents):
        pytest.skip("the only Postgres here is root's own")
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        os.chown(home, privileges.NOBODY, privileges.NOBODY)
        folder = Path(home, "postgres")
        ordinary = process(folder, script)
        assert ordinary.stdout.readline() == "1\n"
        assert postmaster(folder).uids().real == privileges.NOBODY
        with pytest.raises(ServiceError, match="belongs to another user"):
            PrivateCluster(folder).start()
        ordinary.stdin.close()
        assert ordinary.wait() == 0
        assert not (folder / "data/postmaster.pid").exists()


def test_the_import_is_light(tmp_path, process):
    child = process(tmp_path, "print({'rattler', 'pandas'} & set(sys.modules))")
    assert child.stdout.readline() == "set()\n"


@pytest.mark.skipif(
    not (os.environ.get("CI") or os.environ.get("TEST_CONDA_FORGE")),
    reason="it downloads Postgres: set TEST_CONDA_FORGE=1",
)
def test_postgres_is_installed_where_there_is_none(tmp_path, user, monkeypatch, caplog):
    monkeypatch.setattr(programs, "_system_folders", list)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    cluster = user(tmp_path / "postgres")
    url = cluster.start()
    assert "from conda-forge" in caplog.text
    assert ask(url, "SHOW server_version").startswith(f"{programs.INSTALLED_MAJOR}.")
    ask(url, "CREATE EXTENSION pg_trgm")
    cluster.leave()
    caplog.clear()
    # As root, the last resort must also reach programs in a closed cache.
    monkeypatch.setattr(privileges, "WAYS_TO_DROP_ROOT", privileges.WAYS_TO_DROP_ROOT[::-1])
    assert ask(cluster.start(), "SELECT similarity('rain', 'rain')") == 1
    assert not caplog.text
