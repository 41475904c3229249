"""Schemathesis over the whole API: no request that it can think of gets an undocumented answer."""

import subprocess

import pytest

from tests.support.live_site import SCRIPTS
from tests.support.served_site import Served
from tests.support.server_samples import stock

pytestmark = pytest.mark.slow

CHECKS = (
    *("not_a_server_error", "status_code_conformance"),
    *("content_type_conformance", "response_schema_conformance"),
)


def test_the_api_keeps_to_its_description(site, tmp_path):
    # Or a wait that it makes up would be waited out.
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"query.wait" = 0\n"body.wait" = 0')
    with Served(stock(site)) as served:
        result = subprocess.run(
            [
                *(SCRIPTS / "schemathesis", "run", f"{served.url}/openapi.json"),
                *("--header", f"Authorization: Bearer {served.token('admin')}"),
                *("--checks", ",".join(CHECKS), "--phases", "examples,fuzzing"),
                *("--max-examples", "8", "--seed", "1", "--no-color"),
                *("--suppress-health-check", "all", "--generation-database", "none"),
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert result.returncode == 0, result.stdout + result.stderr
