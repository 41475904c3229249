from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rainshed.config.settings import Settings
from rainshed.errors import RuleError
from rainshed.rules.stores import Dist, Local, load_stores, with_run

FDB = """
---
type: select
fdbs:
- select: class=od,expver=xx.{0,2}
  excludes: ["levtype=ml", "param=z,levtype=pl"]
  type: local
  engine: toc
  spaces:
  - handler: Default
    regex: "od:xxab"
    roots:
    - path: /special
  - roots:
    - path: /old
      writable: false
    - path: /operational/
- select: class=(od|ea)
  type: dist
  lanes:
  - spaces: [{roots: [{path: /one}]}]
  - {type: select, fdbs: [{select: levtype=ml, spaces: [{roots: [{path: "s3://two/x/"}]}]}]}
"""


@pytest.fixture
def load(tmp_path):
    def read(yaml=None, toml=""):
        (tmp_path / "rainshed.toml").write_text(toml)
        settings = Settings.load(tmp_path)
        if yaml is not None:
            (tmp_path / "rules/config.yaml").write_text(yaml)
        return load_stores(settings)

    return read


@pytest.mark.parametrize(
    ("key", "roots"),
    [
        ("class=od,expver=axxb,levtype=pl,param=t", {"/operational"}),
        ("class=od,expver=xxab,levtype=pl,param=t", {"/special"}),
        ("class=od,expver=xxab,levtype=pl,param=z", {"/one"}),
        ("class=od,expver=xxab,levtype=ml,param=t", {"/one", "s3://two/x"}),
        ("class=ea,levtype=sfc", {"/one"}),
        ("class=rd,expver=xxab", set()),
        ("expver=xxab", set()),
    ],
)
def test_fdbs_configuration_selects_as_its_manual_says(load, key, roots):
    key = dict(term.split("=") for term in key.split(","))
    assert set(load(FDB).ranked(with_run(key, key.values()), "run")) == roots


def test_toml_says_the_same_more_briefly(load):
    store = load(
        toml="[store]\ntype = 'select'\nstores = [{select = 'dataset=gfs', roots = ['a']}]"
    )
    assert (store.ranked({"dataset": "gfs"}, ""), store.ranked({"dataset": "ifs"}, "")) == (
        ["a"],
        [],
    )


@pytest.mark.parametrize(
    ("yaml", "said"),
    [
        ("type: local\nspaces: {roots: []}", "needs spaces, as a list"),
        ("type: select\nfdbs: [{roots: [a]}]", r"fdbs\[1\] needs select or excludes"),
        ("type: select\nfdbs: [{select: od, roots: [a]}]", "Write it as in class=od"),
        ("type: select\nfdbs: [{select: 'a=(', roots: [a]}]", "The pattern"),
        ("type: dist\nlanes: [{type: remote, host: a}]", r"lanes\[1\] is remote.*write url ="),
        ("{type: remote, url: 'http://me:secret@a'}", "url: it must look like"),
        ("{type: remote, url: 'http://a', token: [secret]}", "token: Input should be"),
        ("{type: remote, url: 'http://a', tokn: secret}", "tokn: unknown key"),
        ("type: toc", "Use local, remote, select or dist"),
        ("roots: ['s3://me:secret@bucket']", "credentials in AWS_"),
        ("type: local\n\troots: a", "line 2: It is not YAML"),
        ("&a {type: dist, lanes: [*a]}", "nested over"),
        ("", "must be a table"),
    ],
)
def test_a_fault_is_named_with_its_place(load, yaml, said):
    with pytest.raises(RuleError, match=f"config.yaml.*{said}") as caught:
        load(yaml)
    assert "secret" not in str(caught.value)


@given(st.text(), st.permutations("abcde"))
def test_a_new_lane_keeps_the_order_of_the_others_however_they_are_listed(unit, names):
    before = Dist([Local(name) for name in "abcd"]).ranked({}, unit)
    assert [n for n in Dist([*map(Local, names)]).ranked({}, unit) if n != "e"] == before


def test_lanes_get_like_shares():
    lanes = Dist([*map(Local, "abcd")])
    shares = Counter(lanes.ranked({}, f"run {number}")[0] for number in range(4000))
    assert all(900 < shares[name] < 1100 for name in "abcd")


@pytest.mark.parametrize("no", ["false", '"false"', "0", "No"])
def test_yaml_is_read_as_it_was_meant(tmp_path, no):
    settings = Settings.load(tmp_path)
    (settings.rules / "config.yaml").write_text(
        f"spaces:\n- regex: 0012\n  roots: [{{path: /old, writable: {no}}}, {{path: /new}}]\n"
    )
    stores = load_stores(settings)
    assert stores.ranked(with_run({}, ["od", "0012"]), "unit") == ["/new"]
    assert stores.ranked(with_run({}, ["od", "0010"]), "unit") == []
