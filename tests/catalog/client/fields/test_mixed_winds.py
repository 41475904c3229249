"""A run in which some winds are relative to the grid, and others to the earth."""

import pytest

from tests.support.wind_samples import U, V, assert_close, on, on_earth


@pytest.mark.parametrize(("grid", "first"), [("lambert", True), ("north", False)])
def test_each_field_is_rotated_by_its_own_flag(site, grid, first):
    def send(step, along_grid):
        fields = (("u", 3), ("v", -8), ("t", 280))
        site.ingest(b"".join(on(grid, *each, along_grid, step=step) for each in fields), f"f{step}")

    def check(*flags):
        winds = site.catalog.retrieve(param=["u", "v"], winds="earth").squeeze()
        for step, along_grid in enumerate(flags):
            for name, values in zip("uv", on_earth(grid) if along_grid else (U, V), strict=True):
                assert_close(winds[name][step], values)

    for step, along_grid in [(0, first), (6, not first), (12, first)]:
        send(step, along_grid)
    check(first, not first, first)
    with pytest.warns(UserWarning, match="Some fields of u are relative to the grid"):
        site.catalog.retrieve(param="u")
    (group,) = site.catalog.open(dataset="gfs").children.values()
    assert set(group.data_vars) == {"t", "u", "v", "u_2", "v_2"}

    site.ingest(on(grid, "u", 3, not first) + on(grid, "v", -8, not first), "corrected")
    check(not first, not first, first)
