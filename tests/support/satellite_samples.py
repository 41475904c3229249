"""GOES tiles, AREA files and lightning, built to their formats' layouts."""

import io
import struct

import netCDF4
import numpy as np
from PIL import Image

from tests.support.wmo_samples import framed

# A scene of 5 by 7 pixels, in tiles of 3 by 3. The packing and the grid are those of ECONUS.
COUNTS = (3000 + np.arange(35).reshape(5, 7)).astype("i2")
OFFSETS = [(row, column) for row in (0, 3) for column in (0, 3, 6)]
SCALE, OFFSET = np.float32(0.06145332), np.float32(89.62)
FIXED_GRID = {
    "grid_mapping_name": "geostationary",
    "latitude_of_projection_origin": 0.0,
    "longitude_of_projection_origin": -75.0,
    "semi_major": 6378137.0,
    "semi_minor": 6356752.31414,
    "perspective_point_height": 35786023.0,
    "sweep_angle_axis": "x",
}
# The scan angles, in microradians, of the worked example in the GOES-R Product User's Guide.
FIRST_X, FIRST_Y = -24052.0, 95340.0


def tile(row, column, counts=COUNTS, scale=SCALE, first_x=FIRST_X, flags=None, **attributes):
    """One tile of Sectorized CMI, as netCDF-4."""
    pixels = counts[row : row + 3, column : column + 3]
    file = netCDF4.Dataset("tile", "w", memory=1)
    file.setncatts(
        {
            "Conventions": "CF-1.6",
            "channel_id": 13,
            "source_scene": "CONUS",
            "periodicity": 5.0,
            "product_name": "ECONUS-020-B12-M6C13",
            "satellite_id": "GOES-16",
            "start_date_time": "2025009164117",
            "number_product_tiles": len(OFFSETS),
            "product_tile_width": 3,
            "product_tile_height": 3,
            "product_rows": COUNTS.shape[0],
            "product_columns": COUNTS.shape[1],
            "tile_row_offset": row,
            "tile_column_offset": column,
        }
        | attributes
    )
    axes = (("y", row, FIRST_Y, -56.0), ("x", column, first_x, 56.0))
    for size, (name, start, first, step) in zip(pixels.shape, axes, strict=True):
        file.createDimension(name, size)
        axis = file.createVariable(name, "i2", (name,))
        axis[:] = start + np.arange(size)
        axis.setncatts({"standard_name": f"projection_{name}_coordinate", "units": "microradian"})
        axis.setncatts({"scale_factor": step, "add_offset": first})
    file.createVariable("fixedgrid_projection", "i4").setncatts(FIXED_GRID)
    image = file.createVariable("Sectorized_CMI", "i2", ("y", "x"), fill_value=0)
    image[:] = pixels
    image.setncatts({"units": "kelvin", "grid_mapping": "fixedgrid_projection"})
    image.setncatts({"scale_factor": scale, "add_offset": OFFSET, "valid_max": np.int32(4095)})
    image.percent_good_pixel_qf = 1 - (row + column) / 100
    if flags is not None:
        file.createVariable("DQF", "i1", ("y", "x"))[:] = flags
    return bytes(file.close())


def noaaport_tiles(**changes):
    """The identifier and the bulletin of each tile of the scene."""
    headings = (f"TIRE13 KNES 091641 PA{letter}" for letter in "ABCDEF")
    return [
        (heading, framed(heading, tile(*offset, **changes)))
        for heading, offset in zip(headings, OFFSETS, strict=True)
    ]


def grey_png(rows):
    png = io.BytesIO()
    Image.fromarray(np.asarray(rows, np.uint8)).save(png, "png")
    return png.getvalue()


def area(counts, navigation=(), words=None, order=">", prefixes=b"", as_png=False):
    """An AREA of these counts, on (line, element, band). `words` are numbered from 1."""
    counts = np.atleast_3d(counts)
    rows, elements, bands = counts.shape
    stored = counts.astype(counts.dtype.newbyteorder(order)).reshape(rows, -1).view(np.uint8)
    lines = np.hstack([np.frombuffer(prefixes, np.uint8).reshape(rows, -1), stored])
    directory = {2: 4, 3: 70, 4: 124_065, 5: 74_500, 6: 1, 7: 1, 9: rows, 10: elements}
    directory |= {11: counts.itemsize, 12: 1, 13: 1, 14: bands, 15: len(prefixes) // rows}
    directory |= {19: 0b1000, 34: 768, 35: 256, 52: b"VISR", 53: b"BRIT", 64: 1} | (words or {})

    def block(values, size):
        packed = (v if isinstance(v, bytes) else struct.pack(f"{order}i", v) for v in values)
        return b"".join(packed).ljust(size, b"\0")

    head = block((directory.get(word, 0) for word in range(1, 65)), 256) + block(navigation, 512)
    card = b"IMGCOPY A B".ljust(80)
    return head + (card + grey_png(lines) if as_png else lines.tobytes() + card)


def nldn(*records):
    """A product of records of seconds, their fraction, and thousandths of a degree."""
    header = b"NLDN" + struct.pack(">2i", 3, len(records)) + b"a header's text".ljust(72)
    rest = struct.pack(">2xh2xBx4B", -870, 2, 3, 9, 157, 1)
    return header + b"".join(struct.pack(">4i", *record) + rest for record in records)


USPLN_HEADER = b"USPLN-LIGHTNING-USPLN1EX,2024-03-05T20:01:00,2024-03-05T20:00:55\r\n"
USPLN = USPLN_HEADER + (
    b"2024-03-05T20:00:10.250,30.5,-90.25,-33.6,0.75,0.25,33\r\n"
    b"2024-03-05T20:00:11.000,31.5,-91.25,0.0,0.5,0.25,-8\r\n"
    b"2024-03-05T20:00:12.500,32.5,-92.25,-999,0.25,0.25,0\r\n"
)
_UALF_END = "64.75 0.40 0.20 0.66 3.9 3.6 1.8 1 1 0 1\r\n"
UALF = f"0 2024 3 5 20 0 10 250000000 30.5 -90.25 -8 2 5 7 {_UALF_END}".replace(" ", "\t").encode()
UALF2 = f"2 3 2024 3 5 20 0 10 250000000 30.5 -90.25 0 0 -8 0 2 1 5 7 {_UALF_END}"
UALF2 = UALF2.replace(" ", "\t").encode()
# The block that identifies the product, one of text, and the one that ends the product.
REDBOOK = b"\x40\x10\1\1" + bytes(28) + b"\x40\x05\2\5V2.0\0\0" + b"\x40\2\1\2"
