import re

import pytest

from rainshed.rules.route_files import read_table
from rainshed.rules.routing.actions import Ingest
from tests.support.corpus import shared


def test_every_real_table_loads_with_all_its_entries():
    files = sorted(shared("conformance/configs/pqact").iterdir())
    assert len(files) == 7
    for file in files:
        table = read_table([file])
        assert [str(remark) for remark in table.remarks if remark.severity == "error"] == []
        assert len(table.entries) == len(re.findall(r"(?m)^[^#\s]", file.read_text()))


def test_a_real_table_files_radar_as_its_author_meant(fire):
    table = read_table([shared("conformance/configs/pqact/tds_pqact.radars")])
    (write,) = fire(table, "SDUS55 KBOU 151231 /pN0BFTG !nids/", "NEXRAD3")
    top = "/data/ldm/pub/native/radar/level3/nexrad/"
    assert (write.within, write.path) == (
        top,
        f"{top}N0B/FTG/20240315/Level3_FTG_N0B_20240315_1231.nids",
    )


@pytest.mark.parametrize(
    ("text", "line", "severity", "said"),
    [
        ("# c\n\nWMO ^SA FILE sa\n", 3, "error", "Only tabs"),
        ("WMO ^SA\tFILE\tsa\n", 1, "error", "Put one after WMO"),
        ("WMO\t^SA FILE\tsa\n", 1, "error", "Put one after the pattern"),
        ("WMO\t^SA\n\tFILE -close sa\n", 2, "error", "Put one after FILE"),
        ("WMO\n\t^(SA\n\tNOOP\n", 2, "error", r"missing \)"),
        ("WMO\t^SA\n", 1, "error", "no action"),
        ("WMO\t^SA\tFILE\t-close\n", 1, "error", "needs a path"),
        ('WMO\t^SA\tEXEC\techo "a\n', 1, "error", "not closed"),
        ("WMO\t^SA\tDBFILE\tx\n", 1, "error", "not supported"),
        ("NGRD\t.\tNOOP\n", 1, "error", "such as NGRID"),
        ("WMO\t(.*)\tEXEC\t\\1\n", 1, "error", "may not choose the program"),
        ("WMO\t^SA\tNOOP\n\t# why\nWMO\t^SP\tNOOP\n", 2, "warn", "indented comment"),
        ("WMO\t^SA\tPIPE\tcat\n WMO\t^SP\tFILE\tb\n", 2, "warn", "is indented"),
        ("WMO\t^SA\tPIPE\tcat\n#WMO\t^SP\n\tFILE\tb\n", 3, "warn", "is indented"),
        ("WMO\t^SA\\d\tNOOP\n", 1, "warn", "the letter d"),
        ("WMO\t^SA\tFILE\t-nosuch x\n", 1, "warn", "-nosuch is ignored"),
        ("WMO\t^SA\tFILE\t-stream x\n", 1, "warn", "taken for -strip"),
        ("WMO\t^SA\tFILE\tmy data/x\n", 1, "warn", "Only the last word"),
        ("WMO\t^(SA)\tFILE\t(\\2:yyyy)\n", 1, "warn", "no group 2"),
    ],
)
def test_a_fault_or_a_trap_is_named_with_its_line(table, text, line, severity, said):
    (remark,) = table(text).remarks
    assert (remark.place.line, remark.severity) == (line, severity)
    assert re.search(rf"pqact.conf, line {line}: .*{said}", str(remark))


def test_every_fault_is_found_in_one_reading(table):
    found = table("NOSUCH\t.\tNOOP\nWMO\t.\tNOOP\nWMO\t(\tNOOP\n").remarks
    assert [remark.place.line for remark in found] == [1, 3]


@pytest.mark.parametrize("saved", ["{}", "\ufeff{}\n\n", "\n \n{} \t"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_it_may_be_saved_in_any_usual_way(table, fire, saved, end):
    text = saved.format("wmo\t^(SA)\n \n  file\t-edex \\1.txt").replace("\n", end)
    write, ingest = fire(table(text), "SAUS", "IDS")
    assert (write.path, ingest) == ("SA.txt", Ingest())


def test_else_looks_only_at_its_own_file(tmp_path, fire):
    for name, text in (("a", "ANY\t.\tNOOP"), ("b", "ANY\t^_ELSE_$\tFILE\trest")):
        (tmp_path / name).write_text(text)
    assert fire(read_table([tmp_path / "a", tmp_path / "b"]), "x")[1].path == "rest"
