"""The docs' examples and links."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest

from rainshed.settings import Settings
from rainshed.tasks.sandbox import Sandbox
from tests.plugins import install

TOP = Path(__file__).parents[1]
PAGES = [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (TOP / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / (target or page.name)
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_example_settings_load(tmp_path):
    (tmp_path / "rainshed.toml").write_text("".join(blocks("configuration.md", "toml")))
    assert [folder.dataset for folder in Settings.load(tmp_path).watch] == [None, "sst"]


def test_the_example_decoder_stores_a_file(site, tmp_path, monkeypatch):
    project = tomllib.loads(*blocks("decoders.md", "toml"))["project"]
    module, target = project["entry-points"]["rainshed.decoders"]["gauge"].split(":")
    install(tmp_path, module, *blocks("decoders.md", "python"), gauge=target)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    site.sandbox = Sandbox()
    try:
        row = site.ingest(b"time,rain_mm\n2024-01-01T06:00Z,1.5\n2024-01-01T07:00Z,x\n", "roof_1")
        refused = site.ingest(b"time,rain_mm\nnoon,1\n", "roof_2")
    finally:
        site.sandbox.stop()
    assert (row["status"], row["kind"], row["end"].hour) == ("stored", "gauge", 7)
    assert row["findings"][0]["message"] == "1 of its amounts are not numbers"
    np.testing.assert_array_equal(site.catalog.open(dataset="roof")["rain_mm"], [1.5, np.nan])
    assert "not ISO 8601" in refused["reason"]
