"""The IDD's feeds, each with its real number of products and of bytes."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import count, cycle

from benchmarks.harness import feed, inputs
from benchmarks.harness.idd import satellites
from benchmarks.harness.idd.models import Model, SampleField, composites, fields_of, levels_of
from benchmarks.harness.idd.product import IddProduct, Maker, framed
from benchmarks.harness.idd.radars import RADARS, REFLECTIVITY, Level2, Level3
from benchmarks.harness.mixture import Mixture
from benchmarks.harness.trial import corpus

# Gigabytes and products in an hour, at a server that takes all of the IDD. They are from Unidata's
# status report of April 2024, and CONDUIT stands for all the feeds that it does not list.
FULL_FEED = {
    "SATELLITE": (15.3, 6_500),
    "NEXRAD2": (10.5, 109_700),
    "NIMAGE": (8.2, 7_500),
    "NGRID": (7.0, 66_500),
    "HDS": (4.5, 30_300),
    "FNEXRAD": (4.5, 8_600),
    "NEXRAD3": (3.8, 91_600),
    "CONDUIT": (9.6, 72_100),
}
RATE = sum(products for _, products in FULL_FEED.values()) / 3600
BYTES_A_SECOND = sum(gigabytes for gigabytes, _ in FULL_FEED.values()) * 1e9 / 3600

_SMALL_LEVEL3 = (
    "nexrad3/LOT_N0H_2021_01_31_11_06_30",
    "nexrad3/KLSX_SDUS53_N0RLSX_202105041639",
    "nexrad3/KLSX_SDUS33_NSTLSX_202112110215",
    "nexrad3/LOT_DAA_2021_05_08_03_40_29",
)
_LARGE_LEVEL3 = (
    "nexrad3/Level3_LSX_N1U_20211228_0446.nids",
    "nexrad3/KLSX_SDUS83_DPRLSX_202112110140",
    REFLECTIVITY,
)
_GRB = "/data/cspp-geo/EAST/"
_IMAGERY = "/data/ldm/pub/native/satellite/GOES/GOES18/Products/{now:%Y%m%d}/"


class _Feed:
    """Sends one of its large products whenever its bytes are behind, and else a small one."""

    def __init__(self, name: str, small: Sequence[Maker], large: Sequence[Maker]) -> None:
        self.makers = [*small, *large]
        self._small, self._large = cycle(small), cycle(large)
        self._mean, self._owed = _mean_bytes(name), 0.0

    def __call__(self, now: datetime) -> IddProduct:
        product = next(self._large if self._owed > 0 else self._small)(now)
        self._owed += self._mean - len(product.content)
        return product


class Idd:
    """A share of the IDD. Fewer radars take part in a smaller share, at the same pace."""

    def __init__(self, share: float) -> None:
        radars = max(2, round(RADARS * share))
        chunk_seconds = 3600 / (share * FULL_FEED["NEXRAD2"][1])
        self.level2 = Level2(radars, _mean_bytes("NEXRAD2"), chunk_seconds)
        self._mixture, self._numbers = Mixture(), count()
        # A real radar has dozens of products. With so few, more radars keep their names apart.
        level3 = [
            [Level3(sample, 10 * RADARS) for sample in samples]
            for samples in (_SMALL_LEVEL3, _LARGE_LEVEL3)
        ]
        eta = _noaaport("GRIB, small", fields_of("grib/eta.grb"), "YTQB85 KWBE", "ncep/NAM_84/#211")
        ndfd = levels_of("grib/ds.maxt.bin", parameterNumber=0)
        gfs = _noaaport("GRIB, small", fields_of(inputs.GFS), "YTPB85 KWBC", "ncep/GFS/#002")
        hrrr = _noaaport("GRIB, large", levels_of(inputs.HRRR), "YTCA85 KWBY", "ncep/HRRR/#255")
        aifs = Model(
            "GRIB, large",
            levels_of(inputs.AIFS),
            "data/aifs.{run:%Y%m%d/%H}/aifs.t{run:%H}z.f{step:03} "
            "!grib2/ecmwf/AIFS/#000/{run:%Y%m%d%H%M}F{step:03}/{label}! {number:06}",
        )
        scenes = [satellites.scene(each) for each in (satellites.CONUS, satellites.FULL_DISK)]
        parts: dict[str, Sequence[Sequence[Maker]]] = {
            "SATELLITE": _goes(scenes, _GRB, 16),
            "NIMAGE": _goes(scenes, _IMAGERY, 18),
            "NGRID": ([gfs], [_noaaport("GRIB, large", ndfd, "YEUZ98 KWBN", "nws/NDFD/#255")]),
            "HDS": ([eta, eta, eta, self._bufr], [hrrr]),
            "FNEXRAD": [[_mrms(has_echoes=each)] for each in (False, True)],
            "NEXRAD3": level3,
            "CONDUIT": ([self._bulletin], [aifs]),
        }
        self._feeds = {name: _Feed(name, *each) for name, each in parts.items()}
        self._turns = _turns()

    def product(self, now: datetime) -> tuple[str, IddProduct]:
        """Return the next product, and the name of its feed."""
        name = next(self._turns)
        return _named(name, self._feeds.get(name, self.level2)(now))

    def one_of_each(self, now: datetime) -> Iterator[tuple[str, IddProduct]]:
        """Yield one product from each sample, and a complete volume."""
        for name, each in self._feeds.items():
            yield from (_named(name, make(now)) for make in dict.fromkeys(each.makers))
        yield from (("NEXRAD2", chunk) for chunk in self.level2.volume(now))

    def _bulletin(self, now: datetime) -> IddProduct:
        content = feed.mixed(next(self._numbers), now).content
        heading = content.split(b"\r\r\n")[2].decode()
        return IddProduct("text", heading, content, heading)

    def _bufr(self, now: datetime) -> IddProduct:
        heading, number = f"ISND01 KWBC {now:%d%H%M}", next(self._numbers)
        content = framed(heading, self._mixture.synops(number, now), number)
        return IddProduct("BUFR", heading, content, heading)


def _named(feed_name: str, product: IddProduct) -> tuple[str, IddProduct]:
    return "IDS|DDPLUS" if product.kind == "text" else feed_name, product


def _mean_bytes(name: str) -> float:
    gigabytes, products = FULL_FEED[name]
    return 1e9 * gigabytes / products


def _turns() -> Iterator[str]:
    """Yield the feeds' names, each as often as it has products, and evenly spread."""
    due = {name: 0.5 / products for name, (_, products) in FULL_FEED.items()}
    while True:
        yield (name := min(due, key=due.__getitem__))
        due[name] += 1 / FULL_FEED[name][1]


def _noaaport(kind: str, fields: Sequence[SampleField], heading: str, model: str) -> Model:
    identifier = f"{{heading}} !grib2/{model}/{{run:%Y%m%d%H%M}}F{{step:03}}/{{label}}"
    return Model(kind, fields, identifier, heading)


def _mrms(*, has_echoes: bool) -> Model:
    name = "PrecipRate" if has_echoes else "PrecipFlag"
    identifier = f"MRMS_{name}_{{number:03}}_{{run:%Y%m%d-%H%M%S}}.grib2"
    return Model("GRIB, MRMS", composites(has_echoes=has_echoes), identifier)


def _goes(scenes: Sequence[bytes], folder: str, satellite: int) -> list[list[Maker]]:
    """Return the small files and the large. A full disk is scanned half as often as the CONUS."""
    mesoscale, lightning = (
        satellites.Goes("GOES, small", corpus(sample).read_bytes(), folder, satellite)
        for sample in (satellites.MESOSCALE, satellites.LIGHTNING)
    )
    conus, disk = (satellites.Goes("GOES, large", each, folder, satellite) for each in scenes)
    return [[*[mesoscale] * 9, lightning], [conus, conus, disk]]
