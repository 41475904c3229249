"""`rainshed wipe` and `withdraw`: deleting GRIB fields by request, or the data of a wrong file."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from rainshed.cli.common import AsJson, Home, open_site, print_err, print_json, print_out
from rainshed.cli.file_lookup import lookup_files, no_such_file
from rainshed.errors import RequestError
from rainshed.product import Status
from rainshed.wording import counted, counted_contents, listed

if TYPE_CHECKING:
    from rainshed.catalog.index import Index

app = typer.Typer()

_MAY_HOLD_DATA = (Status.QUARANTINED, Status.UNPACKED)


@app.command()
def wipe(
    request: Annotated[list[str], typer.Argument(help="Such as dataset=gfs,date=20240101.")],
    confirm: Annotated[
        bool, typer.Option("--confirm", "--doit", "--yes", help="Really delete them.")
    ] = False,
    json: AsJson = False,
    home: Home = None,
) -> None:
    """Delete the GRIB fields that a request finds. Without --confirm, only report them."""
    from rainshed.catalog.records.writing import write_records
    from rainshed.catalog.requests import request_from
    from rainshed.maintenance.retention import wiping
    from rainshed.store.stores import Stores

    wanted = request_from(" ".join(request), {})
    if not wanted.values and not wanted.latest:
        raise RequestError("That would wipe everything. If you mean to, write 'dataset=*'.")
    total = 0
    with open_site(home) as (settings, database):
        for each in wiping.wipe(database.connection(), Stores(settings), wanted, confirmed=confirm):
            total += each.fields
            if json:
                print_json(asdict(each) | {"deleted": confirm})
            else:
                share = "all that is in" if each.is_whole else "part of"
                print_out(f"{counted(each.fields, 'field')}, {share} {each.url}")
        if confirm and total:
            write_records(database.connection(), settings)
    if not total:
        print_err("No field matches. `rainshed list` shows the keys that there are.")
        raise typer.Exit(1)
    if confirm:
        print_err(f"{counted(total, 'field')} deleted. Raw copies are kept.")
    else:
        print_err(f"{counted(total, 'field')} would be deleted. Add --confirm to do so.")


@app.command()
def withdraw(
    names: Annotated[list[str], typer.Argument(help="Names, paths or ids; * matches anything.")],
    confirm: Annotated[
        bool, typer.Option("--confirm", "--yes", help="Really withdraw them.")
    ] = False,
    json: AsJson = False,
    home: Home = None,
) -> None:
    """Delete the fields, arrays and reports of wrong files. Without --confirm, only list them."""
    from rainshed.catalog.query.sql_index import SqlIndex
    from rainshed.catalog.records.writing import write_records
    from rainshed.maintenance.retention.withdrawing_by_hand import (
        files_to_withdraw,
        replaced_by,
        withdraw_file,
    )
    from rainshed.store.stores import Stores

    with open_site(home) as (settings, database):
        connection, stores = database.connection(), Stores(settings)
        index = SqlIndex(database, settings.roots)
        files = files_to_withdraw(connection, [id for name in names for id in _ids(index, name)])
        for file in files:
            if confirm:
                withdraw_file(connection, stores, file)
            if json:
                described = {key: file[key] for key in ("id", "name", "dataset", "kind")}
                print_json(described | {"items": file["held"], "withdrawn": confirm})
            else:
                held = counted_contents(file | {"items": file["held"], "url": file["store_key"]})
                amount = f"{held} in {file['dataset']}"
                detail = amount if file["held"] else f"no data ({file['status']})"
                print_out(f"{file['name']} (id {file['id']}): {detail}")
        if not (files and confirm):
            print_err(
                f"{counted(len(files), 'file')} would be withdrawn. Add --confirm to do so."
                if files
                else "That has been withdrawn already."
            )
            return
        write_records(connection, settings)
        earlier = replaced_by(connection, [file["id"] for file in files])
    print_err(f"{counted(len(files), 'file')} withdrawn. Raw copies are kept.")
    if earlier:
        ids = " ".join(str(row["id"]) for row in earlier)
        print_err(f"To bring back what they had replaced, run `rainshed retry {ids}`.")


def _ids(index: "Index", name: str) -> list[int]:
    """Find the files that a name means. Without a `*` it must mean just one."""
    if not (found := lookup_files(index, name, exactly=True)):
        raise no_such_file(name)
    if "*" in name:
        return [row["id"] for row in found]
    live = [row for row in found if row["current_items"] or row["status"] in _MAY_HOLD_DATA]
    if len(live) > 1:
        choices = listed((f"id {row['id']} from {row['origin']}" for row in live), 10)
        raise RequestError(f"{len(live):,} files are called {name}: {choices}. Give an id.")
    (row,) = live or found[-1:]
    if row["status"] in (Status.DUPLICATE, Status.JOINED):
        raise RequestError(
            f"{row['name']} has no data of its own ({row['status']}: {row['reason']}). "
            "Withdraw that file."
        )
    return [row["id"]]
