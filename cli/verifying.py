"""The command that holds the stores against the catalogue."""

import typer

app = typer.Typer()
