"""Made-up warnings' VTEC lines, and outlines of zones in shapefiles like the NWS's own."""

import io
import zipfile

import shapefile

MARCH = "2024-03-05T21:00"
IOWA = (-97, 40, -90, 44)


def square(west, south, size=1):
    """A ring that runs clockwise, as a shapefile's outer rings do."""
    east, north = west + size, south + size
    return [(west, south), (west, north), (east, north), (east, south), (west, south)]


def public(code, *rings):
    state, zone = code[:2], code[3:]
    return {
        "STATE": state,
        "CWA": "DMX",
        "ZONE": zone,
        "NAME": code,
        "STATE_ZONE": state + zone,
    }, rings


def county(state, fips, *rings):
    return {"STATE": state, "CWA": "DMX", "COUNTYNAME": "Doña Ana", "FIPS": fips}, rings


def marine(code, *rings):
    return {"ID": code, "WFO": "AFC", "GL_WFO": "", "NAME": code}, rings


def zipped(folder, stem, *records):
    streams = {ending: io.BytesIO() for ending in ("shp", "shx", "dbf")}
    with shapefile.Writer(**streams, shapeType=shapefile.POLYGON) as writer:
        for name in records[0][0]:
            writer.field(name, "C")
        for attributes, rings in records:
            writer.record(**attributes)
            writer.poly([list(ring) for ring in rings]) if rings else writer.null()
    with zipfile.ZipFile(path := folder / f"{stem}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for ending, stream in streams.items():
            archive.writestr(f"{stem}.{ending}", stream.getvalue())
    return path


def line(kind, action="NEW", product_class="O"):
    start = "240305T1800" if action == "NEW" else "000000T0000"
    return f"{product_class}.{action}.KDMX.{kind}.0001.{start}Z-240306T0600Z"
