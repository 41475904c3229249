import pytest

from rainshed.rules.routing.actions import Ingest, NoOp, Option, Pipe

SUNDEW = "SACN43_CWAO_012000_AAA_41613:ncp1:CWAO:SA:3.A.I.E:3:20050201200339"


@pytest.fixture
def routes(table):
    return lambda *each: table("".join(f"[[route]]\n{keys}\n" for keys in each), "rainshed.toml")


def test_the_conditions_narrow_a_route(routes, fire):
    table = routes(
        "Action = 'INGEST'\nfeed = 'wmo'\npattern = '^S\\w'\nexclude = 'EGRR'\ndataset = 'obs'",
        "action = 'pipe'\nname = '(.*)\\.gif$'\ncommand = ['a&b', '\\1']\noptions = ['-close']",
        "action = 'noop'\nmade_by = 'rename'",
        "action = 'filter'\nfilter = 'rename'\nfeed = 'GPS'",
    )
    assert fire(table, "SA KWBC", "IDS") == [Ingest(dataset="obs")]
    assert fire(table, "SA EGRR", "IDS") == fire(table, "SA KWBC", "EXP") == []
    assert fire(table, "x", name="p q.gif") == [Pipe(("a&b", "p q"), (Option.CLOSE,))]
    assert fire(table, "x", filters=["unpack", "rename"]) == [NoOp()]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("pattern = 'a'", "needs an action"),
        ("action = 'file'", "path: it is required"),
        ("action = 'ingest'\npatern = 'a'", "did you mean pattern"),
        ("action = 'ingest'\ndataset = 'a/b'", "cannot name a dataset"),
        ("action = 'file'\npath = '\\2'", "no group 2"),
        ("action = 'file'\npath = '${YYYYMD}'", "not a substitution"),
        ("action = 'file'\npath = 'a'\noptions = ['wait']", "no option of file"),
        ("action = 'exec'\ncommand = 'ls -l'", "valid list"),
        ("action = 'deployment'\ndeployment = 'a'", "flow/deployment"),
        ("action = 'noop'\nmade_by = 'pgn'", "No filter is called pgn"),
        ("action = 'place'\nrules = [{accept = 'a'}]", "no directory"),
        ("action = 'place'\ndirectory = 'a'\nfilename = 'WHAT'", "no way to name"),
    ],
)
def test_a_fault_is_named_with_its_routes_line(routes, keys, said):
    (remark,) = routes("action = 'noop'", keys).remarks
    assert "rainshed.toml, line 3: " in str(remark)
    assert said in remark.message


@pytest.mark.parametrize(
    ("keys", "path"),
    [
        ("", f"out/{SUNDEW}"),
        ("mirror = true", f"out/a/b/c/{SUNDEW}"),
        ("mirror = true\nstrip = 2", f"out/c/{SUNDEW}"),
        ("mirror = true\nstrip = 9", f"out/{SUNDEW}"),
        ("mirror = true\nstrip = '.*/b/'", f"out/c/{SUNDEW}"),
        ("flatten = '-'\nfilename = 'HEADFN'", "out/a-b-c-SACN43_CWAO"),
        ("filename = 'WHATFN'", "out/SACN43_CWAO_012000_AAA_41613"),
        ("filename = 'DESTFN=latest:TIME'", "out/latest:20240401003000"),
    ],
)
def test_a_file_is_placed_as_sarracenia_would(routes, fire, keys, path):
    (write,) = fire(routes(f"action = 'place'\ndirectory = 'out'\n{keys}"), SUNDEW, folder="a/b/c")
    assert (write.path, write.options) == (path, (Option.OVERWRITE,))


@pytest.mark.parametrize(
    ("directory", "expected"),
    [
        ("${YYYYMMDD}/${HH}/${JJJ}", "20240401/00/092"),
        ("${YYYYMMDD-1d}/${%o-1h%d%H}/${%Y-%m}", "20240331/3123/2024-04"),
        ("${T1}${T2}/${A1}${A2}${ii}/${CCCC}/${YY}-${GG}-${Gg}${BBB}", "SA/CN43/CWAO/01-20-00AAA"),
        ("${RYYYY}${RMM}${RDD}/${RHH}${RMN}${RSS}", "20050201/200339"),
    ],
)
def test_sarracenias_substitutions(routes, fire, directory, expected):
    table = routes(f"action = 'place'\ndirectory = '{directory}'")
    (write,) = fire(table, "SACN43 CWAO 012000 AAA", name=SUNDEW)
    assert write.path == f"{expected}/{SUNDEW}"


def test_the_first_rule_that_matches_decides(routes, fire):
    table = routes(
        """action = 'place'
        directory = 'rest'
        filename = 'WHATFN'
        rules = [
            {reject = '.*_test'},
            {accept = '.*/(radar)/', directory = 'pictures/${1}', drop_suffix = '.png'},
            {reject = '.*\\.png'},
        ]"""
    )

    def placed(name, folder=""):
        return str(fire(table, name, folder=folder)[0])

    assert placed("a.png:URP:PNG", "x/radar") == "write pictures/radar/a"
    assert placed("a_test.png", "x/radar") == "rejected by .*_test"
    assert placed("a.png") == r"rejected by .*\.png"
    assert placed("a.txt:x") == "write rest/a.txt"


def test_a_file_route_can_drop_a_suffix(routes, fire):
    table = routes("action = 'file'\npath = 'old/${name}'\ndrop_suffix = '.png'")
    assert fire(table, "a.png:URP:PNG")[0].path == "old/a:URP:PNG"


def test_the_slashes_of_ldms_identifiers_are_no_folders(routes, fire):
    table = routes("action = 'place'\ndirectory = 'a'", "action = 'file'\npath = 'a/${name}'")
    paths = {write.path for write in fire(table, "SDUS53 KLSX 110215 /pN0QLSX !nids/")}
    assert paths == {"a/SDUS53 KLSX 110215 _pN0QLSX !nids_"}


def test_a_mistyped_section_is_a_fault(table):
    (remark,) = table("\n[[routes]]\naction = 'noop'", "a.toml").remarks
    assert "line 2: routes is unknown" in str(remark)
