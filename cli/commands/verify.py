"""`rainshed verify`: comparing the stores with the catalogue."""

from collections import Counter
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Annotated

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn
from rich.text import Text

from rainshed.cli.common import AsJson, Home, err, open_site, out, print_json, printable
from rainshed.wording import counted

if TYPE_CHECKING:
    from rainshed.maintenance.verify.faults import Discrepancy

app = typer.Typer()


@app.command()
def verify(
    dataset: Annotated[str | None, typer.Option(help="Only this dataset.")] = None,
    repair: Annotated[
        bool, typer.Option("--repair", help="Mend what can be, from the raw copies.")
    ] = False,
    quick: Annotated[
        bool, typer.Option("--quick", help="See that data is there, without decoding it.")
    ] = False,
    json: AsJson = False,
    home: Home = None,
) -> None:
    """Find rows without data, data without rows and damage. Exits 1 if any fault remains."""
    from rainshed.maintenance.verify.verification import Verification
    from rainshed.names import checked_dataset
    from rainshed.store.stores import Stores

    dataset = dataset and checked_dataset(dataset)
    columns = ("{task.description:<10}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    progress = Progress(
        *columns,
        console=err,
        transient=True,
        redirect_stdout=out.is_terminal,
        disable=not err.is_terminal,
    )
    bars: dict[str, TaskID] = {}

    def on_progress(what: str, done: int, total: int | None) -> None:
        if what not in bars:
            bars[what] = progress.add_task(f"{what}s", total=total)
        progress.update(bars[what], completed=done)

    mended = Counter[bool]()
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
            mended[fault.mended] += 1
            print_json(fault.as_row()) if json else out.print(_line(fault))
    runs, wholes, raw, quarantined = (
        counted(verification.checked[what], what)
        for what in ("run", "file", "raw file", "quarantined file")
    )
    outcome = counted(mended.total(), "fault") if mended else "no fault"
    if repair and mended:
        outcome += f", {mended[True]:,} mended and {mended[False]:,} not"
    err.print(f"{runs}, {wholes} stored whole, {raw} and {quarantined}: {outcome}.")
    if mended and not repair:
        err.print("`rainshed verify --repair` mends what it can, and deletes nothing.")
    raise typer.Exit(1 if mended[False] else 0)


def _line(fault: "Discrepancy") -> Text:
    text = f"{fault.url}: {fault.detail}."
    if fault.repair:
        text += f" {'Mended' if fault.mended else 'Not mended'}: {fault.repair.rstrip('.')}."
    return Text.assemble((f"{fault.kind:<12}", "green" if fault.mended else "red"), printable(text))
