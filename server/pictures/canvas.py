"""A matplotlib figure with its titles and colours. It never uses pyplot, whose state is global."""

import io
import textwrap
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, Colormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from numpy.typing import NDArray

from rainshed.decoders.cf.variables import attribute_text

Floats = NDArray[np.floating[Any]]

WIDTH, HEIGHT, _DPI = 1000, 680, 100
_MOST_CLASSES = 20
# The US National Weather Service's, for each 5 dBZ from 5 to 75.
_REFLECTIVITY = (
    *("#04e9e7", "#019ff4", "#0300f4", "#02fd02", "#01c501", "#008e00", "#fdf802"),
    *("#e5bc00", "#fd9500", "#fd0000", "#d40000", "#bc0000", "#f800fd", "#9854c6"),
)
_SIGNED = ("velocity", "wind", "anomaly", "difference", "vorticity", "divergence")

# A name in a script that is missing from the font shows as boxes, which tells the reader as much.
warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from")


@dataclass(frozen=True)
class Colours:
    cmap: Colormap
    norm: Normalize
    classes: dict[float, str] | None = None

    @property
    def style(self) -> dict[str, Any]:
        return {"cmap": self.cmap, "norm": self.norm}


class Canvas:
    """One figure. Its `details`, such as the level and the time, are shown below the title."""

    def __init__(self, file_name: str) -> None:
        self.figure = Figure((WIDTH / _DPI, HEIGHT / _DPI), dpi=_DPI, layout="compressed")
        self.axes = self.figure.add_subplot()
        self.file_name = file_name
        self.title = ""
        self.details: list[str] = []

    def set_title_from(self, array: xr.DataArray) -> None:
        units = f" ({units_of(array)[:30]})" if units_of(array) else ""
        self.title = _shortened(name_of(array), 90 - len(units)) + units

    def colours_for(self, array: xr.DataArray, values: Floats) -> Colours:
        """Choose the colours for these values, and add a colour bar."""
        present = values[np.isfinite(values)]
        colours = _colours(array, present)
        if not present.size:
            self.details.append("every value is missing")
            return colours
        if present.min() == present.max():
            self.details.append(f"every value is {present[0]:g}")
        bar = self.figure.colorbar(
            ScalarMappable(colours.norm, colours.cmap),
            ax=self.axes,
            label=safe_label(units_of(array), 40),
            extend="neither" if colours.classes else "both",
            fraction=0.04,
            pad=0.02,
        )
        if colours.classes:
            bar.set_ticks([*colours.classes], labels=[*colours.classes.values()], fontsize=8)
        return colours

    def png(self) -> bytes:
        """Render the figure. Its title and details also go in the PNG's metadata."""
        details = ", ".join(filter(None, self.details))
        lines = [safe_label(self.title), *map(safe_label, textwrap.wrap(details, 90, max_lines=2))]
        self.figure.suptitle("\n".join(lines), fontsize=12)
        self.figure.supxlabel(safe_label(self.file_name, 120), fontsize=8, color="0.35")
        png = io.BytesIO()
        words = {"Title": _printable(self.title), "Description": _printable(details)}
        self.figure.savefig(png, format="png", dpi=_DPI, metadata=words | {"Software": None})
        return png.getvalue()


def safe_label(words: object, most: int = 90) -> str:
    """Return one short printable line, escaped so that matplotlib finds no mathtext in it."""
    return _shortened(_printable(str(words)), most).replace("$", r"\$")


def name_of(array: xr.DataArray) -> str:
    standard_name = attribute_text(array.variable, "standard_name").replace("_", " ")
    return (
        attribute_text(array.variable, "long_name")
        or standard_name
        or str(array.name).replace("_", " ")
    )


def units_of(array: xr.DataArray) -> str:
    units = attribute_text(array.variable, "units")
    return "" if units in ("1", "unknown", "~") or array.dtype.kind in "MO" else units


def moment(time: Any) -> str:
    if isinstance(time, np.datetime64):
        time = time.astype("datetime64[s]").item()
    if not hasattr(time, "strftime"):
        return ""
    return f"{time.strftime('%Y-%m-%d %H:%M')} UTC"


def span(times: Iterable[datetime | None]) -> str:
    known = sorted(time for time in times if time)
    return " to ".join(dict.fromkeys(map(moment, known[:1] + known[-1:])))


def _shortened(line: str, most: int) -> str:
    return line if len(line) <= most else line[: most - 1] + "…"


def _printable(words: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in words[:1000])


def _colours(array: xr.DataArray, present: Floats) -> Colours:
    units, name = units_of(array).lower(), f"{array.name} {name_of(array)}".lower()
    if classes := _classes(array, present):
        codes = np.array([*classes])
        edges = [codes[0] - 0.5, *(codes[1:] + codes[:-1]) / 2, codes[-1] + 0.5]
        palette = colormaps["tab10" if len(codes) <= 10 else "tab20"](range(len(codes)))
        return Colours(ListedColormap(palette), BoundaryNorm(edges, len(codes)), classes)
    if units == "dbz" or ("reflectivity" in name and units == "db" and "differ" not in name):
        cmap = ListedColormap(_REFLECTIVITY).with_extremes(under="#dfe6ec", over="#4b2a63")
        return Colours(cmap, BoundaryNorm(range(5, 80, 5), len(_REFLECTIVITY)))
    low, high = _limits(present)
    if low < 0 < high and any(word in name for word in _SIGNED):
        return Colours(colormaps["RdBu_r"], Normalize(-max(high, -low), max(high, -low)))
    if array.name == "image":
        return Colours(colormaps["gray"], Normalize(low, high))
    return Colours(colormaps["YlGnBu" if "precip" in name else "viridis"], Normalize(low, high))


def _limits(present: Floats) -> tuple[float, float]:
    """Return the ends of the colour scale, ignoring outliers."""
    for shares in ((0.5, 99.5), (0, 100)) if present.size else ():
        low, high = np.percentile(present, shares, method="nearest")
        if low < high:
            return float(low), float(high)
    only = float(present[0]) if present.size else 0.0
    return only - max(1, abs(only) / 100), only + max(1, abs(only) / 100)


def _classes(array: xr.DataArray, present: Floats) -> dict[float, str] | None:
    """Return the meanings of the array's CF flags by value, if it holds nothing but flags."""
    codes = np.ravel(array.attrs.get("flag_values", []))
    meanings = attribute_text(array.variable, "flag_meanings").split()
    if codes.dtype.kind not in "iuf" or not 1 < len(set(codes)) == len(meanings) == len(codes):
        return None
    if len(codes) > _MOST_CLASSES or not np.isin(present, codes).all():
        return None
    named = sorted(zip(map(float, codes), meanings, strict=True))
    return {code: safe_label(meaning.replace("_", " "), 28) for code, meaning in named}
