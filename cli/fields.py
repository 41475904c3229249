"""Commands that ask for fields by their keys."""

import typer

app = typer.Typer()
