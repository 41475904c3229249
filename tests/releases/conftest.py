import tarfile

import psycopg
import pytest

from tests.releases.contents import HOMES
from tests.support.bare_site import BareSite


@pytest.fixture(scope="module", params=HOMES, ids=lambda path: path.name)
def old(request, new_database, new_site, tmp_path_factory):
    """A release's home, unpacked and migrated afresh for each file of tests."""
    home, url = tmp_path_factory.mktemp("release"), new_database()
    with tarfile.open(request.param) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(home)
    with psycopg.connect(url) as connection:
        connection.execute((home / "catalogue.sql").read_bytes())
    with (home / "rainshed.toml").open("a") as settings:
        settings.write(f'\n[database]\nurl = "{url}"\n')
    with new_site() as lender, BareSite(home, url, lender.sandbox) as site:
        yield site
