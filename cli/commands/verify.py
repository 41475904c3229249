"""`rainshed verify`: comparing the stores with the catalogue."""

from collections import Counter
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Annotated

import typer
from rich.progress import TaskID
from rich.text import Text

from rainshed.cli.common import (
    AsJson,
    Home,
    open_site,
    out,
    print_err,
    print_json,
    printable,
    progress_bars,
)
from rainshed.wording import counted

if TYPE_CHECKING:
    from rainshed.maintenance.verify.faults import Discrepancy

app = typer.Typer()


@app.command()
def verify(
    dataset: Annotated[str | None, typer.Option(help="Only this dataset.")] = None,
    repair: Annotated[
        bool, typer.Option("--repair", help="Repair what can be repaired from the raw copies.")
    ] = False,
    quick: Annotated[
        bool, typer.Option("--quick", help="Only check that the data exists.")
    ] = False,
    json: AsJson = False,
    home: Home = None,
) -> None:
    """Find data that is missing, damaged or not catalogued. Exits 1 if any fault remains."""
    from rainshed.maintenance.verify.verification import Verification
    from rainshed.names import checked_dataset
    from rainshed.store.stores import Stores

    dataset = dataset and checked_dataset(dataset)
    progress = progress_bars()
    bars: dict[str, TaskID] = {}

    def on_progress(what: str, done: int, total: int | None) -> None:
        if what not in bars:
            bars[what] = progress.add_task(f"{what}s", total=total)
        progress.update(bars[what], completed=done)

    repaired = Counter[bool]()
    with open_site(home) as (settings, database), progress, ExitStack() as stack:
        repairer = None
        if repair:
            from rainshed.tasks.site import Site
            from rainshed.tasks.standalone.repair import Repairer

            repairer = Repairer(stack.enter_context(closing(Site(settings))))
        verification = Verification(
            database.connection(), Stores(settings), dataset, quick, repairer, on_progress
        )
        for fault in verification.faults():
            repaired[fault.mended] += 1
            print_json(fault.as_row()) if json else out.print(_line(fault))
    nouns = ("run", "single-file store", "raw file", "quarantined file")
    runs, files, raw, quarantined = (counted(verification.checked[noun], noun) for noun in nouns)
    outcome = counted(repaired.total(), "fault") if repaired else "no fault"
    if repair and repaired:
        outcome += f", {repaired[True]:,} repaired and {repaired[False]:,} not"
    print_err(f"Checked {runs}, {files}, {raw} and {quarantined}: {outcome}.")
    if repaired and not repair:
        print_err("`rainshed verify --repair` repairs what it can, and deletes nothing.")
    raise typer.Exit(1 if repaired[False] else 0)


def _line(fault: "Discrepancy") -> Text:
    text = f"{fault.url}: {fault.detail}."
    if fault.repair:
        text += f" {'Repaired' if fault.mended else 'Not repaired'}: {fault.repair.rstrip('.')}."
    return Text.assemble((f"{fault.kind:<12}", "green" if fault.mended else "red"), printable(text))
