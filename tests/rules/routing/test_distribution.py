import re
from xml.etree import ElementTree

import pytest

from rainshed.rules.route_files import read_table
from rainshed.rules.routing.actions import Ingest
from tests.support.corpus import shared

HEADINGS = ["WAUS41 KKCI 151200", "WAUS47 KKCI 151200", "WFUS53 KDMX 151200 /pTORDMX", "MCIDAS x"]
HEADINGS += ["FOUS51 KBOX 151200", "USUS01 KWBC 151200", "WTNT21 KNHC 151200", "SAUS70 KWBC 151200"]


def test_the_real_files_load_and_match_as_searches_do(fire):
    files = sorted(shared("conformance/configs/distribution").iterdir())
    patterns = [each.text for file in files for each in ElementTree.parse(file).iter("regex")]
    table = read_table(files)
    assert (len(files), len(table.entries), table.remarks) == (8, len(patterns), [])
    for heading in HEADINGS:
        matches = sum(bool(re.search(pattern, heading)) for pattern in patterns)
        assert fire(table, heading) == [Ingest()] * matches


def test_files_of_one_plugin_share_their_exclusions(tmp_path, fire):
    texts = {
        "grib.xml": "<requestPatterns><regex>^[HY]</regex></requestPatterns>",
        "site.xml": '<requestPatterns plugin="grib"><regexExclude>EGRR</regexExclude>'
        "</requestPatterns>",
        "other.xml": "<requestPatterns><regex>^Y</regex></requestPatterns>",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    table = read_table([tmp_path / name for name in texts])
    assert [len(fire(table, each)) for each in ("H KWBC", "H EGRR", "Y EGRR")] == [1, 0, 1]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("\n<requestPatterns>\n<regex>(</regex></requestPatterns>", "line 3: The pattern"),
        ("<requestPatterns>\n<regexp>a</regexp></requestPatterns>", "line 2: <regexp> is unknown"),
        ("<requestPatterns>\n<regex>a</requestPatterns>", "line 2: It is not XML"),
        ("<purgeRuleSet/>", "line 1: It starts with <purgeRuleSet>"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><requestPatterns/>', "line 1: It declares the entity b"),
    ],
)
def test_a_fault_is_named_with_its_line(table, text, said):
    (remark,) = table(text, "a.xml").remarks
    assert f"a.xml, {said}" in str(remark)
