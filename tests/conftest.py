import gc
import itertools
import os
import secrets
import shutil
import tempfile
from functools import cache
from pathlib import Path

import psycopg
import pytest
import typer.main
from hypothesis import settings
from psycopg.conninfo import conninfo_to_dict

from tests.support.file_systems import roomy_memory_folder
from tests.support.scheduling import group_by_file, leave_out_slow, slow_files_first

# Before anything reads them: no test may touch the developer's own site, Prefect or AWS account.
for name in list(os.environ):
    if name.startswith(("RAINSHED_", "PREFECT_", "AWS_", "PG")):
        del os.environ[name]
_SCRATCH = Path(tempfile.mkdtemp(prefix="rainshed-tests-", dir=roomy_memory_folder()))
os.environ |= {
    "RAINSHED_HOME": str(_SCRATCH / "home"),
    "PREFECT_HOME": str(_SCRATCH / "prefect"),
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
    # It takes seconds at each first start, and Rainshed has no blocks.
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "DO_NOT_TRACK": "1",
    # Otherwise each process that imports NumPy starts threads that spin.
    "OPENBLAS_NUM_THREADS": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}

_TO_STOP = pytest.StashKey()
_SITE_DATABASES = []

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    config.option.basetemp = config.option.basetemp or str(_SCRATCH / "tmp")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported now stays for good, so the collector need never look at it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


def pytest_xdist_auto_num_workers(config):
    """Start one more worker than there are cores, since many tests wait for other processes."""
    return (os.cpu_count() or 1) + 1


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    # The groups are set before xdist reads them, and the order after pytest has chosen its own.
    group_by_file(items, config.rootpath)
    yield
    leave_out_slow(config, items)
    slow_files_first(items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    try:
        return (yield)
    finally:
        if live := item.stash.get(_TO_STOP, None):
            live.__exit__()


def pytest_unconfigure():
    shutil.rmtree(_SCRATCH, ignore_errors=True)


@pytest.fixture(scope="session", autouse=True)
def _build_the_commands_once():
    """Otherwise CliRunner has Typer build every command again for each call."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(typer.main, "get_group", cache(typer.main.get_group))
        yield


@pytest.fixture(scope="session")
def new_database(tmp_path_factory):
    """Makes a database in one real cluster, empty or as a copy of another, and gives its URL."""
    from rainshed.db.postgres.cluster import PrivateCluster

    cluster = PrivateCluster(tmp_path_factory.mktemp("cluster") / "postgres")
    numbers = itertools.count()

    with psycopg.connect(cluster.start(), autocommit=True) as connection:
        # No test cuts the power, and with this a copy takes a tenth of the time of the migrations.
        connection.execute("ALTER SYSTEM SET fsync = off")
        # It would visit each of the many databases every minute.
        connection.execute("ALTER SYSTEM SET autovacuum = off")
        connection.execute("SELECT pg_reload_conf()")

    def create(copy_of="dbname=template1"):
        name, url = f"test{next(numbers)}", cluster.start()
        with psycopg.connect(url, autocommit=True) as connection:
            template = conninfo_to_dict(copy_of)["dbname"]
            strategy = "STRATEGY FILE_COPY" if connection.info.server_version >= 150000 else ""
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template} {strategy}")
        return url.replace("/rainshed?", f"/{name}?")

    yield create
    cluster.leave()


@pytest.fixture(scope="session")
def new_site(new_database, tmp_path_factory):
    """Makes a BareSite with a home, and a database that lasts until its file's tests have ended.

    All share one decoding process.
    """
    from rainshed.db.database import Database
    from rainshed.tasks.sandbox import Sandbox
    from tests.support.bare_site import BareSite

    sandbox, migrated = Sandbox(), new_database()
    Database(migrated).connect().close()

    def create(toml="", home=None):
        home = home or tmp_path_factory.mktemp("home")
        _SITE_DATABASES.append(url := new_database(migrated))
        return BareSite(home, url, sandbox, toml)

    yield create
    sandbox.stop()


@pytest.fixture
def site(new_site):
    with new_site() as bare:
        yield bare
    _drop_database(bare.database_url)


@pytest.fixture(scope="module", autouse=True)
def _drop_the_databases_of_a_file():
    """Hundreds of them would take gigabytes."""
    yield
    for url in list(_SITE_DATABASES):
        _drop_database(url)


def _drop_database(url):
    _SITE_DATABASES.remove(url)
    with psycopg.connect(url, dbname="postgres", autocommit=True) as connection:
        connection.execute(f"DROP DATABASE {conninfo_to_dict(url)['dbname']} WITH (FORCE)")


@pytest.fixture(scope="session")
def live_site(tmp_path_factory, request):
    """One `rainshed up` for all tests. Use file names and datasets of your own; kill nothing."""
    from tests.support.live_site import LiveSite

    home = tmp_path_factory.mktemp("live") / "home"
    home.mkdir()
    (home / "rainshed.toml").write_text('[[dataset]]\nname = "declared"\nsteps = [0, 6]\n')
    with LiveSite(home, workers__count=2) as live:
        # Even idle, it takes a tenth of a core, so it stops with the last test that uses it.
        for last in [i for i in request.session.items if "live_site" in i.fixturenames][-1:]:
            last.stash[_TO_STOP] = live
        yield live.up()


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    from tests.support.s3_server import running_s3

    with running_s3(tmp_path_factory.mktemp("s3")) as address:
        yield address


@pytest.fixture
def s3_line(s3_server, monkeypatch):
    """The way to an S3 server on loopback, which the environment points to. It can be made bad."""
    import s3fs

    from tests.support.s3_server import CREDENTIALS, Line

    with Line(s3_server) as line:
        for name, value in {**CREDENTIALS, "AWS_ENDPOINT_URL": line.url}.items():
            monkeypatch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        yield line


@pytest.fixture
def buckets(s3_line):
    import s3fs

    return s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False)


@pytest.fixture
def bucket(buckets):
    """The URL of a new one."""
    name = f"test-{secrets.token_hex(4)}"
    buckets.mkdir(name)
    return f"s3://{name}"


@pytest.fixture(params=["disk zarr", "disk hdf5", "s3 zarr", "s3 hdf5"])
def anywhere(request, new_site):
    """A site with each kind of storage in turn. `suffix` ends the names of its stores."""
    from tests.support.run_samples import HDF5, on_s3

    toml = on_s3(request.getfixturevalue("bucket")) if "s3" in request.param else ""
    with new_site(toml + HDF5 * ("hdf5" in request.param)) as site:
        site.suffix = ".nc" if "hdf5" in request.param else ".zarr"
        yield site
