"""Schemas and keys that the tests of the parser and of the commands share."""

# Where FDB refuses what its own manual allows.
KINDER = {
    "syntax-comma-before-bracket": [{"model": "gfs", "run": "r1"}, {"kind": "fc"}, {"var": "t"}],
    "strict-expver-unpadded": [{"model": "gfs"}, {"kind": "fc"}, {"var": "t", "expver": "0001"}],
    "strict-time-hour-only": [{"model": "gfs"}, {"kind": "fc"}, {"var": "t", "time": "0600"}],
}
SMALL = "step: Step;\n# three levels\n[ model\n  [ kind\n    [ step, var ]]]\n"
