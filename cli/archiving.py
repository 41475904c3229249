"""Commands for a running model: handing its fields in, and following its runs."""

import typer

app = typer.Typer()
