from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rainshed.findings import SourceLocation
from rainshed.rules.ftp_events import FtpDataset, load_ftp_events


@pytest.fixture
def load(tmp_path):
    def write_and_load(text):
        (tmp_path / "ftp_events").write_bytes(text.encode())
        return load_ftp_events(tmp_path)

    return write_and_load


def test_hours_add_up_and_the_last_wait_wins(load):
    ice = load(
        "\ufeff# name wait\r\n  ice 10 30 00 06\r\n\r\nice\t2000 0 6 12 # noon\r\n"
    ).datasets["ice"]
    assert (ice.days, ice.waits) == (0, {0: 10, 6: 2000, 12: 2000})


@pytest.mark.parametrize("line", ["ice x 1 1", "ice 1 -1 1", "ice 1 1 0-23", "ice 1 1e9 1"])
def test_a_faulty_line_takes_only_its_own_dataset_out(load, line):
    events = load(f"ice 1 1 1\n{line}\nsnow 1 1 1")
    assert ([*events.datasets], [fault.place.line for fault in events.faults]) == (["snow"], [2])


def test_an_empty_file_is_named(load):
    assert [remark.severity for remark in load("").remarks] == ["warn"]


def test_the_longest_listed_name_takes_a_file(load):
    events = load("ice 1 1 1\nice_nh 1 1 1")
    names = ("ice_1.nc", "ice_nh_1.nc", "iceberg_1.nc", "ice.nc")
    assert [*map(events.dataset_of, names)] == ["ice", "ice_nh", None, None]


@given(st.integers(0, 23), st.sampled_from([(3, 30), (10, 26), (7, 1)]))
def test_every_hour_comes_each_day_whatever_daylight_saving_does(hour, day):
    listed, start = (
        FtpDataset(SourceLocation("x"), waits={hour: 0}),
        datetime(2024, *day, 12, tzinfo=UTC),
    )
    times = [start + timedelta(hours=step, minutes=30) for step in range(25)]
    assert any(listed.wait_at(time, "Europe/Oslo") is not None for time in times)


def test_the_hour_that_spring_skips_is_taken_in_the_next():
    listed = FtpDataset(SourceLocation("x"), waits={2: 5})
    waits = [
        listed.wait_at(datetime(2024, 3, 31, h, 30, tzinfo=UTC), "Europe/Oslo") for h in range(3)
    ]
    assert waits == [None, timedelta(minutes=5), None]


@pytest.mark.parametrize(("first", "second", "days"), [(0, 7, 0), (30, 7, 30), (7, 30, 30)])
def test_the_longest_days_to_keep_win(load, first, second, days):
    events = load(f"ice 1 {first} 1\nice 1 {second} 2")
    assert (events.datasets["ice"].days, [r.severity for r in events.remarks]) == (days, ["warn"])
