"""`rainshed plot`, `report` and `record`: writing a picture, an upload report or an XML record."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from rainshed.cli.common import AsJson, Home, open_site, print_err, print_json, print_out
from rainshed.cli.file_lookup import lookup_files, no_such_file
from rainshed.errors import NotFoundError, SettingsError
from rainshed.names import slug

app = typer.Typer()


@app.command()
def plot(
    name: Annotated[str, typer.Argument(help="A file's name or id.")],
    variable: Annotated[
        str | None, typer.Option(help="What to draw, such as t,levelist=500.", show_default=False)
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Default: the file's name, with .png added."),
    ] = None,
    listing: Annotated[bool, typer.Option("--list", help="List what may be drawn.")] = False,
    json: AsJson = False,
    home: Home = None,
) -> None:
    """Draw a stored file as a PNG: a map, a radar sweep, a series or a profile."""
    from rainshed.catalog import Catalog
    from rainshed.catalog.client.file_lookup import current_file
    from rainshed.catalog.index import ReportSearch
    from rainshed.catalog.query.reports.positions import describe_unplaced
    from rainshed.server.pictures import choices

    if output and output.suffix.lower() != ".png" and not output.is_dir():
        raise SettingsError(f"The picture is a PNG. Name it {output.stem}.png.")
    with Catalog(home) as catalog:
        if not (called := lookup_files(catalog._index, name, 1)):
            raise no_such_file(name)
        # By name, so that a resend which was refused does not hide the file that is stored.
        is_named = called[0]["name"] == name
        file = current_file(catalog._index, name if is_named else called[0]["id"])
        if listing:
            for choice in choices(catalog, file["id"]):
                print_json(choice) if json else print_out(choice)
            return
        from rainshed.server.pictures.drawing import picture

        png = picture(catalog, file, variable)
        search = ReportSearch(file_id=file["id"], unplaced=True)
        has_reports = file["kind"] in ("bulletin", "bufr")
        if has_reports and (unplaced := catalog._index.reports("observations", search)):
            print_err(describe_unplaced("No map shows", unplaced), "yellow")
    if not output or output.is_dir():
        output = (output or Path()) / f"{slug(file['name'])}.png"
    output.write_bytes(png)
    if json:
        print_json({"id": file["id"], "name": file["name"], "picture": str(output)})
    else:
        print_out(output)


@app.command()
def report(
    id: Annotated[int, typer.Argument(min=1, max=2**63 - 1, help="The upload's id.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Default: report-ID.html.", show_default=False),
    ] = None,
    json: AsJson = False,
    home: Home = None,
) -> None:
    """Write the report on an upload or an FTP batch, as one HTML file."""
    from rainshed.feeds.uploads.reports import read_account
    from rainshed.server.uploads.report import report_html

    with open_site(home) as (settings, database):
        account = read_account(database, id)
    target = output or Path(f"report-{id}.html")
    if output or not json:
        target.write_text(report_html(account, settings.server.title), encoding="utf-8")
    if json:
        print_json(account.model_dump(mode="json"))
    else:
        print_out(f"{account.summary} The report is in {target}.")


@app.command()
def record(
    name: Annotated[str, typer.Argument(help="A dataset, or a file's name or id.")],
    xmd: Annotated[bool, typer.Option("--xmd", help="The .xmd form, in place of MM2.")] = False,
    home: Home = None,
) -> None:
    """Print the XML record of a dataset or a file, in METAMOD's MM2 form."""
    from rainshed.catalog.query.sql_index import SqlIndex
    from rainshed.catalog.records.building import dataset_record, file_record

    name = name.strip()
    with open_site(home) as (settings, database):
        try:
            found = dataset_record(database.connection(), settings, name)
        except NotFoundError:
            if not (files := lookup_files(SqlIndex(database, settings.roots), name, 1000)):
                raise NotFoundError(
                    f"No dataset or file is called {name!r}. `rainshed search` lists them."
                ) from None
            file = max(files, key=lambda row: (bool(row["current_items"]), row["id"]))
            found = file_record(database.connection(), settings, file["id"], settings.roots)
    sys.stdout.buffer.write(found.xmd() if xmd else found.mm2())
