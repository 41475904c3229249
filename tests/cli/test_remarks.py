from pathlib import Path

from rainshed.cli.remarks import print_remarks
from rainshed.findings import SourceLocation


def test_faults_come_first_and_repeats_are_folded(capsys):
    remarks = [SourceLocation(Path(f"a{n}.xml")).note("Unused.") for n in range(9)]
    remarks += [SourceLocation(Path("b.conf"), line).warning("Odd.") for line in (7, 3, 12)]
    print_remarks([*remarks, SourceLocation(Path("z.conf"), 1).error("Wrong.")], json=False)
    printed = capsys.readouterr()
    assert " ".join(printed.out.split()) == (
        "error: z.conf, line 1: Wrong. warning: b.conf, line 3: Odd. (Also on lines 7, 12.) "
        "note: a0.xml: Unused. (Also in a1.xml, a2.xml, a3.xml, a4.xml, a5.xml and 3 more.)"
    )
    assert printed.err == "1 error, 3 warnings, 9 notes.\n"
