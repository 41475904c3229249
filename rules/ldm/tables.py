"""The routing table that an ldmd.conf's EXECs of pqact make up."""

import os
from dataclasses import replace

from rainshed.errors import RuleError
from rainshed.rules.files import collecting_faults, read_rule_file
from rainshed.rules.ldm.config import LdmConfig
from rainshed.rules.ldm.exec_entries import PqactRun
from rainshed.rules.routing.actions import Action, Write
from rainshed.rules.routing.commands import CommandTemplate
from rainshed.rules.routing.pqact import parse_pqact
from rainshed.rules.routing.table import ActionTemplate, Entry, RoutingTable
from rainshed.rules.routing.templates import Match


def tables_run_by(config: LdmConfig) -> RoutingTable:
    """Read each table, for the products that its pqact's options choose."""
    table = RoutingTable(remarks=list(config.findings), files=list(config.files))
    for run in config.pqacts:
        table.files.append(run.table)
        with collecting_faults(run.place, table.remarks):
            if (text := read_rule_file(run.table)) is None:
                raise RuleError(f"There is no table {run.table}. Copy it beside ldmd.conf.")
            own = parse_pqact(text, run.table)
            table += replace(own, entries=[_as_run(entry, run) for entry in own.entries])
    return table


def _as_run(entry: Entry, run: PqactRun) -> Entry:
    plans = [_in_folder(plan, run.folder) for plan in entry.plans] if run.folder else entry.plans
    return replace(entry, feed=entry.feed & run.feed, requires=run.pattern, plans=plans)


def _in_folder(plan: ActionTemplate, folder: str) -> ActionTemplate:
    if isinstance(plan, CommandTemplate):
        return replace(plan, folder=folder)
    if not callable(plan):
        return plan

    def write(match: Match) -> Action:
        if not isinstance(action := plan(match), Write):
            return action
        path, within = (os.path.join(folder, each) for each in (action.path, action.within))  # noqa: PTH118
        return replace(action, path=path, within=within)

    return write
