"""`rainshed token`: creating, listing and revoking the server's tokens."""

from enum import StrEnum
from typing import Annotated

import typer

from rainshed.cli.common import AsJson, Home, err, open_site, print_json, print_table, printable

app = typer.Typer(no_args_is_help=True, help="Tokens for reading, uploading and relaying.")


class Role(StrEnum):
    READ = "read"
    UPLOAD = "upload"
    RELAY = "relay"
    ADMIN = "admin"


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="Whose it is.")],
    role: Annotated[Role, typer.Option(case_sensitive=False, help="What it is for.")] = Role.READ,
    dataset: Annotated[
        list[str] | None,
        typer.Option(help="It sees this one even if restricted, and writes no other. Repeatable."),
    ] = None,
    json: AsJson = False,
    home: Home = None,
) -> None:
    """Print a new bearer token. It is stored hashed, so it cannot be shown again."""
    from rainshed.catalog.safeguards.tokens import create_token

    datasets = [each.strip() for listed in dataset or () for each in listed.split(",")]
    with open_site(home) as (_, database):
        secret = create_token(database, name, role.value, datasets)
    if json:
        print_json({"name": name, "role": role, "datasets": datasets, "token": secret})
    else:
        print(secret)


@app.command("list")
def list_(json: AsJson = False, home: Home = None) -> None:
    """Show the tokens, without their secrets."""
    from rainshed.catalog.safeguards.tokens import list_tokens

    with open_site(home) as (_, database):
        rows = list_tokens(database)
    if json:
        for row in rows:
            print_json(row)
    elif rows:
        shown = (row | {"datasets": " ".join(row["datasets"])} for row in rows)
        print_table(list(rows[0]), (list(row.values()) for row in shown))
    else:
        err.print("There are none. `rainshed token create NAME --role read` makes one.")


@app.command()
def revoke(
    name: Annotated[str, typer.Argument(help="The token's name.")], home: Home = None
) -> None:
    """End a token, at once and on every server."""
    from rainshed.catalog.safeguards.copies import sync_safeguards
    from rainshed.catalog.safeguards.tokens import revoke_token

    with open_site(home) as (settings, database):
        revoke_token(database, name)
        for fault in sync_safeguards(database.connection(), settings):
            err.print(printable(fault), style="yellow")
    err.print(f"{name} is revoked.")
