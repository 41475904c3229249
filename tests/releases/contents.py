"""What went into each release's home. Add to it, but change nothing."""

from pathlib import Path

import numpy as np

HOMES = sorted(Path(__file__).parent.glob("*.tar.xz"))
STEPS = (0, 6)
LEVELS = (500, 850)
JUNK = b"neither fish nor fowl"
BULLETINS = {
    "SAUS70 KWBC 052000": "METAR\nKDSM 051954Z 18012KT 10SM BKN030 21/17 A2970=",
    "FTUS80 KWBC 051730": "TAF\nKDSM 051730Z 0518/0618 18012KT P6SM BKN030=",
    "WFUS53 KDMX 052000": "TORDMX\nIAC153-052045-\n"
    "/O.NEW.KDMX.TO.W.0001.240305T2000Z-240305T2045Z/\n\nSynthetic. This is no real warning.\n\n"
    "LAT...LON 4150 9380 4170 9380 4170 9340 4150 9340\n$$",
}


def temperature(step, level):
    """From pole to pole, and eastward from Greenwich. Each value is exact in float32."""
    return 200 + level / 10 + step + np.arange(12).reshape(3, 4) / 4
