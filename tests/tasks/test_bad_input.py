"""Bad files in a batch with good ones, through the real decoding process."""

import bz2
import gzip
import os
import re

import eccodes
import numpy as np
import pytest

from rainshed.db.queue import requeue
from rainshed.tasks import sandbox as sandboxing
from rainshed.tasks.batch import claim, open_batch
from rainshed.tasks.pipeline import run_steps
from tests.support.corpus import shared
from tests.support.grib_samples import PATTERN, message
from tests.support.plugins import install

pytestmark = pytest.mark.slow

# Each line of a SCRIPT file after the first is a part, and says what reading it does.
PLUG_IN = """
    import ctypes, os, pathlib, signal
    import xarray as xr
    from rainshed.decoders import BadInputError, Finding

    def obey(line):
        if line == "hang":
            # Brings forward the sandbox's alarm, if it set one, for this file alone.
            signal.setitimer(signal.ITIMER_REAL, signal.alarm(0) / 1000)
            ctypes.PyDLL(None).sleep(600)  # Holds the GIL, as a native loop would.
        elif line == "crash":
            ctypes.string_at(0)
        elif line == "raise":
            raise KeyError("a bug")
        elif line.startswith("kill once ") and not (mark := pathlib.Path(line[10:])).exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    class Script:
        name = "script"

        def recognises(self, head):
            return head.startswith(b"SCRIPT")

        def decode(self, source):
            first, *lines = source.path.read_text().splitlines()
            obey(first[7:])
            for number, line in enumerate(lines, 1):
                try:
                    with source.part(f"line {number}"):
                        obey(line)
                except BadInputError as error:
                    yield Finding("quarantine", "line", f"line {number} {error}")
            heights = xr.Dataset({"height": ("x", [1.5, 2.5])})
            heights.encoding["box"] = (1, 2, 3, float(first[11:]) if first[7:10] == "top" else 4)
            yield heights
"""


@pytest.fixture(scope="module")
def site(new_site, tmp_path_factory):
    packages = tmp_path_factory.mktemp("packages")
    install(packages, "script_decoder", PLUG_IN, script="Script")
    install(packages, "broken_decoder", "raise ImportError('half installed')", broken="Broken")
    with pytest.MonkeyPatch.context() as patch, new_site() as bare:
        patch.setenv("PYTHONPATH", str(packages), prepend=os.pathsep)
        bare.sandbox = sandboxing.Sandbox()
        yield bare
        bare.sandbox.stop()


def in_one_batch(site, dataset, files):
    """The outcome of each of these files, once those on either side are seen to be stored."""
    files = {"first": message(step=600, value=250), **files, "last": message(step=606, value=260)}
    for name, content in files.items():
        site.queue(content, f"{dataset}-{name}", dataset)
    jobs = claim(site)
    assert len(jobs) == len(files)
    with open_batch(site, jobs) as batch:
        rows = run_steps(batch).rows
    outcomes = {row["name"].removeprefix(f"{dataset}-"): row for row in rows}
    for name, value in (("first", 250), ("last", 260)):
        assert outcomes[name]["status"] == "stored"
        np.testing.assert_array_equal(values_of(site, outcomes[name]), [value + PATTERN])
    for name, row in outcomes.items():
        copies = [path.read_bytes() for path in site.quarantine.folder.glob(f"{row['id']}-*")]
        assert copies == ([files[name]] if row["status"] == "quarantined" else [])
    assert not list(site.store.staging.iterdir())
    return outcomes


def values_of(site, row):
    fields = site.catalog.fields(file=row["id"]).sort_values("position")
    return [site.catalog.read(field).values for field in fields["id"]]


def flipped(data, offset):
    return data[:offset] + bytes([data[offset] ^ 0xFF]) + data[offset + 1 :]


def packed(times, data):
    return packed(times - 1, gzip.compress(data)) if times else data


GRIB = message(step=99)
REFUSED = {
    "empty": (b"", "it is empty"),
    "unknown": (b"<html>Not Found</html>", "format is unknown.*half installed"),
    "binary": (bytes(range(256)), "format is unknown"),
    "cut.grib": (GRIB[:-30], "message 1 ends 30 bytes early"),
    "corrupt.grib": (flipped(GRIB, 41), "message 1 is corrupt"),
    "corrupt.nc": (b"\x89HDF\r\n\x1a\n" + bytes(range(200)), "netCDF|HDF"),
    "cut.gz": (gzip.compress(GRIB)[:-20], "gzip stream ends early"),
    "cut.bz2": (bz2.compress(GRIB)[:-20], "bzip2 stream ends early"),
    "corrupt.gz": (flipped(gzip.compress(GRIB), -6), "gzip stream is corrupt"),
    "corrupt.bz2": (bz2.compress(GRIB) + flipped(bz2.compress(GRIB), 5), "bzip2 stream is corrupt"),
    "empty.gz": (gzip.compress(b""), "it is empty"),
    "deep.gz": (packed(4, GRIB), "more than 3 times"),
    "bomb.gz": (gzip.compress(gzip.compress(bytes(2**20)) * 5000), "512 MiB.*archive bomb"),
    "bug": (b"SCRIPT raise", "script decoder failed on it.*a bug"),
    "bug in a part": (b"SCRIPT\nraise\nfine\nraise", "line 1 made the decoder fail.*line 3"),
}
ACCEPTED = {
    "one.gz": (gzip.compress(message(step=1)), 1),
    "one.bz2": (bz2.compress(message(step=2)), 1),
    "members.gz": (gzip.compress(message(step=3)) + gzip.compress(message(step=4)), 2),
    "members.bz2": (bz2.compress(message(step=5)) + bz2.compress(message(step=6)), 2),
    "nested": (gzip.compress(bz2.compress(message(step=7))), 1),
}


@pytest.fixture(scope="module")
def mixed(site):
    files = {name: case[0] for name, case in (REFUSED | ACCEPTED).items()}
    files["partly"] = b"".join(
        [message(step=10, value=210), GRIB[:-30], message(step=12, value=212), flipped(GRIB, 41)]
    )
    files["plug-in"] = b"SCRIPT"
    return in_one_batch(site, "mixed", files)


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_quarantined_with_its_cause(name, mixed):
    assert (mixed[name]["status"], mixed[name]["items"]) == ("quarantined", 0)
    assert re.search(REFUSED[name][1], mixed[name]["reason"])


@pytest.mark.parametrize("name", ACCEPTED)
def test_a_compressed_file_is_stored(name, mixed, site):
    assert mixed[name]["status"] == "stored"
    np.testing.assert_array_equal(values_of(site, mixed[name]), [280 + PATTERN] * ACCEPTED[name][1])


def test_a_plug_in_stores_its_format_beside_a_broken_one(mixed, site):
    row = mixed["plug-in"]
    assert (row["status"], row["kind"]) == ("stored", "script")
    assert list(site.catalog.open(file=row["id"])["height"].values) == [1.5, 2.5]


def test_a_partly_bad_grib_keeps_its_whole_messages_also_when_retried(mixed, site):
    requeue(site.connection, [mixed["partly"]["id"]])
    for row in (mixed["partly"], *site.work()):
        assert (row["status"], row["items"]) == ("quarantined", 2)
        assert [f["message"][:9] for f in row["findings"]] == ["message 2", "message 4"]
    np.testing.assert_array_equal(values_of(site, row), [210 + PATTERN, 212 + PATTERN])


def test_a_cut_netcdf_file_is_quarantined(site):
    files = {
        name: shared(f"corpus/netcdf/{name}").read_bytes()[:15000]
        for name in ("rotated_pole.nc", "tas_Amon_HadGEM2-ES_rcp85_r1i1p1_200512-203011.nc")
    }
    outcomes = in_one_batch(site, "cut", files)
    assert [outcomes[name]["status"] for name in files] == ["quarantined"] * 2


def test_a_message_that_aborts_eccodes_is_named_and_the_others_are_kept(site):
    with shared("corpus/grib/gfs.t12z.pgrbf120.2p5deg.grib2").open("rb") as file:
        one, two, three = (
            (start := file.read(16)) + file.read(int.from_bytes(start[8:]) - 16) for _ in range(3)
        )
    fatal = one[:179] + bytes([128]) + one[180:]
    row = in_one_batch(site, "abort", {"gfs": two + fatal + three})["gfs"]
    assert (row["status"], row["kind"], row["items"]) == ("quarantined", "grib", 2)
    assert row["reason"].startswith("message 2 crashed the decoder (Abort")
    for stored, whole in zip(values_of(site, row), (two, three), strict=True):
        handle = eccodes.codes_new_from_message(whole)
        np.testing.assert_array_equal(stored.ravel(), eccodes.codes_get_values(handle).astype("f4"))
        eccodes.codes_release(handle)


@pytest.fixture(scope="module")
def fatal(site, tmp_path_factory):
    """One batch of files that end the decoding process, since each new process takes a second."""

    def metar(station):
        return f"2024/03/01 11:51\n{station} 011151Z 18004KT=".encode()

    mark = tmp_path_factory.mktemp("marks") / "killed"
    files = {"KAAA": metar("KAAA"), "crash": b"SCRIPT crash", "KBBB": metar("KBBB")}
    files |= {"hang": b"SCRIPT hang", "parts": b"SCRIPT\nfine\ncrash\ncrash"}
    files["killed"] = f"SCRIPT\nkill once {mark}".encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sandboxing, "MOST_FATAL_PARTS", 1)
        outcomes = in_one_batch(site, "fatal", files)
    assert mark.exists()
    return outcomes


def test_a_file_that_hangs_the_decoder(fatal, site):
    seconds = site.settings.workers.stall_seconds
    assert fatal["hang"]["status"] == "quarantined"
    assert fatal["hang"]["reason"].startswith(
        f"it hung the decoder, with no progress for {seconds} s"
    )


def test_past_the_limit_of_fatal_parts_the_rest_are_named_as_unread(fatal):
    crashed, unread = (f["message"] for f in fatal["parts"]["findings"] if f["check"] == "line")
    assert crashed.startswith("line 2 crashed the decoder (Segmentation fault")
    assert unread.startswith("line 3 was not read")


def test_a_file_is_not_blamed_for_a_process_that_was_killed(fatal):
    assert fatal["killed"]["status"] == "stored"


def test_each_bulletin_keeps_its_own_reports_around_a_crash(fatal, site):
    assert fatal["crash"]["status"] == "quarantined"
    for station in ("KAAA", "KBBB"):
        assert list(site.catalog.observations(file=fatal[station]["id"])["station"]) == [station]


def test_a_decoder_may_give_its_box_as_a_tuple_and_a_wrong_one_spoils_no_batch(site):
    outcomes = in_one_batch(site, "box", {"good": b"SCRIPT top 5", "nan": b"SCRIPT top nan"})
    assert [outcomes["good"][edge] for edge in ("west", "south", "east", "north")] == [1, 2, 3, 5]
    assert (outcomes["nan"]["status"], outcomes["nan"]["north"]) == ("stored", None)
    assert "Its box runs" in str(outcomes["nan"]["findings"])
