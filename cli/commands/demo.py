"""`rainshed demo`: ingesting synthetic samples and reading them back."""

import shlex
import tempfile
from pathlib import Path

import typer

from rainshed.cli.commands.ingest import ingest
from rainshed.cli.commands.search import search
from rainshed.cli.common import Home, out, print_out

app = typer.Typer()


@app.command()
def demo(home: Home = None) -> None:
    """Generate small synthetic GRIB and netCDF files, ingest them and read them back."""
    from rainshed.catalog import Catalog
    from rainshed.cli.samples import write_samples

    print_out("Ingesting synthetic samples, which are not real weather.", "bold")
    with Catalog(home) as catalog, tempfile.TemporaryDirectory(prefix="rainshed-demo-") as folder:
        catalog.datasets()  # Keeps Postgres running from here to the end.
        samples = [str(path) for path in write_samples(Path(folder))]
        ingest(samples, home=home)

        option = f" --home {shlex.quote(str(home))}" if home else ""
        out.print(f"\n$ rainshed search synthetic{option}", style="bold")
        search(["synthetic"], home=home)

        out.print("\n>>> from rainshed.catalog import Catalog", style="bold")
        print_out(f">>> cat = Catalog({repr(str(home)) if home else ''})", "bold")
        call = 'cat.retrieve(dataset="synthetic-forecast", date="latest", param=["t", "u"])'
        print_out(f">>> {call}", "bold")
        forecast = catalog.retrieve(dataset="synthetic-forecast", date="latest", param=["t", "u"])
        out.print(repr(forecast.drop_attrs(deep=False)))
        print_out('>>> cat.open(dataset="synthetic-sst")["sst"].mean().values', "bold")
        out.print(repr(catalog.open(dataset="synthetic-sst")["sst"].mean().values))

    out.print(f"\nNext, store your own files:  rainshed ingest FILE{option}")
    print_out(f"or watch a folder for them:  rainshed up{option}")
