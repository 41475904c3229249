"""Recognising a file must not load the libraries that only decoding needs."""

import subprocess
import sys

PROGRAM = """
import sys
from rainshed.decoders.bufr import BufrDecoder
from rainshed.decoders.grib.decoder import GribDecoder
from rainshed.decoders.netcdf import NetcdfDecoder

for decoder in (BufrDecoder(), GribDecoder(), NetcdfDecoder()):
    assert not any(map(decoder.recognises, (b"GRIB", b"BUFR", b"CDF is a format")))
print(*sys.modules)
"""


def test_recognising_loads_no_heavy_library():
    loaded = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).split()
    assert not {"eccodes", "netCDF4", "xarray"} & set(loaded)
