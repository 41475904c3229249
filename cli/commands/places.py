"""`rainshed stations` and `zones`: importing and listing the places that reports refer to."""

import tempfile
from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rainshed.cli.common import (
    AsJson,
    Home,
    err,
    open_site,
    print_err,
    print_json,
    print_rows,
    printable,
)
from rainshed.errors import BadInputError, PassingError
from rainshed.wording import counted, listed

if TYPE_CHECKING:
    from rainshed.db.database import Database
    from rainshed.rules.places.zones import Zone

app = typer.Typer()
stations_app = typer.Typer(no_args_is_help=True, help="Import and list the positions of stations.")
zones_app = typer.Typer(no_args_is_help=True, help="Import and list the outlines of NWS zones.")
app.add_typer(stations_app, name="stations")
app.add_typer(zones_app, name="zones")

_MOST_FAULTS_SHOWN = 10


class ZoneKind(StrEnum):
    PUBLIC = "public"
    FIRE = "fire"
    MARINE = "marine"


@stations_app.command("import")
def import_station_file(
    file: Annotated[Path, typer.Argument(help="A CSV with station, latitude and longitude.")],
    json: AsJson = False,
    home: Home = None,
) -> None:
    """Add or replace stations, for stored reports too. Exits 1 if any row was skipped."""
    from rainshed.catalog.write.reports.stations import import_stations
    from rainshed.rules.places.stations import read_stations

    stations, faults = read_stations(file)
    with open_site(home) as (_, database), err.status("Locating the stored reports"):
        import_stations(database.connection(), stations)
        warn_of_missing_stations(database)
    for station in stations if json else ():
        print_json(station._asdict())
    for fault in faults:
        print_err(fault, "red")
    skipped = f", and {counted(len(faults), 'row')} skipped" if faults else ""
    print_err(f"{counted(len(stations), 'station')} imported{skipped}.")
    raise typer.Exit(1 if faults else 0)


@stations_app.command("list")
def list_stations(
    packaged: Annotated[
        bool, typer.Option("--packaged", help="Add the stations that come with Rainshed.")
    ] = False,
    json: AsJson = False,
    home: Home = None,
) -> None:
    """Show the stations that were imported or learnt from BUFR, and name those with no position."""
    from rainshed.catalog.query.reports.positions import with_packaged_stations
    from rainshed.catalog.query.sql_index import SqlIndex

    with open_site(home) as (_, database):
        rows = SqlIndex(database).stations()
        warn_of_missing_stations(database)
    if_none = (
        "There are none but the packaged ones, which --packaged shows. "
        "`rainshed stations import FILE` adds some."
    )
    print_rows(with_packaged_stations(rows) if packaged else rows, json, if_none)


def warn_of_missing_stations(database: "Database") -> None:
    """Print a line on stderr if any station's last report has no known position."""
    from rainshed.catalog.index import ReportSearch
    from rainshed.catalog.query.reports.positions import describe_unplaced
    from rainshed.catalog.query.sql_index import SqlIndex

    index, search = SqlIndex(database), ReportSearch(latest=True, unplaced=True)
    if reports := [*index.reports("observations", search), *index.reports("forecasts", search)]:
        print_err(describe_unplaced("No box finds", reports), "yellow")


@zones_app.command("import")
def import_zone_files(
    sources: Annotated[
        list[str], typer.Argument(help="Paths or URLs of the NWS's zipped shapefiles, or GeoJSON.")
    ],
    kind: Annotated[
        ZoneKind | None, typer.Option(help="The kind of zones, for a file that does not say.")
    ] = None,
    json: AsJson = False,
    home: Home = None,
) -> None:
    """Add or replace zones and counties. Exits 1 if any file or record was skipped."""
    from rainshed.catalog.write.reports.stations import import_zones
    from rainshed.feeds.remote import without_secrets

    is_complete = True
    with open_site(home) as (_, database):
        for source in sources:
            label = printable(without_secrets(source))
            try:
                with err.status(f"Importing {label}"):
                    zones, faults = _read_zones(source, kind and kind.value)
                    import_zones(database.connection(), zones)
            except (BadInputError, PassingError, OSError) as error:
                cause = getattr(error, "strerror", None) or error
                print_err(f"{label} was not imported: {printable(cause)}.", "red")
                is_complete = False
                continue
            for zone in zones if json else ():
                row = {"zone": zone.code, "kind": zone.kind, "valid_from": zone.valid_from}
                print_json(row | {"name": zone.name})
            for fault in faults[:_MOST_FAULTS_SHOWN]:
                print_err(f"{printable(fault)}. Correct it and import again.", "red")
            kinds = Counter(zone.kind for zone in zones)
            amounts = " and ".join(counted(n, f"{name} outline") for name, n in kinds.items())
            skipped = f", and {counted(len(faults), 'record')} skipped" if faults else ""
            print_err(f"{label}: {amounts} imported{skipped}.")
            is_complete = is_complete and not faults
        warn_of_missing_zones(database)
    raise typer.Exit(0 if is_complete else 1)


@zones_app.command("list")
def list_zones(json: AsJson = False, home: Home = None) -> None:
    """Count the imported outlines of each kind and date, and name the missing ones."""
    with open_site(home) as (_, database):
        rows = database.rows(
            "SELECT kind, valid_from, count(*) AS outlines FROM zones GROUP BY 1, 2 ORDER BY 1, 2"
        )
        print_rows(rows, json, "There are none. `rainshed zones import FILE` adds some.")
        warn_of_missing_zones(database)


def warn_of_missing_zones(database: "Database") -> None:
    """Print a line on stderr if stored warnings have no polygon and zones of unknown outline."""
    from rainshed.catalog.query.reports.zones import missing_zones

    if missing := missing_zones(database.connection()):
        print_err(
            f"Stored warnings cannot be placed in {counted(len(missing), 'zone')} with no outline: "
            f"{listed(missing, 10)}. Add the NWS's outlines with `rainshed zones import FILE`.",
            "yellow",
        )


def _read_zones(source: str, kind: str | None) -> tuple[list["Zone"], list[str]]:
    from rainshed.feeds.remote import files_at
    from rainshed.rules.places.zone_files import require_small
    from rainshed.rules.places.zones import read_zones

    if "://" not in source or source.startswith("file://"):
        return read_zones(Path(source.removeprefix("file://")).expanduser(), kind)
    offers, is_folder = files_at(source)
    if is_folder or not offers:
        raise BadInputError("it is not a file; give the URL of each file")
    with tempfile.TemporaryDirectory(prefix="rainshed-") as folder:
        path = Path(folder, Path(offers[0].name).name.lstrip(".") or "zones")
        with path.open("wb") as copy:
            for block in offers[0].blocks():
                require_small(copy.tell() + len(block))
                copy.write(block)
        return read_zones(path, kind)
