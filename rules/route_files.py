"""Finding and reading the files that make up a site's routing table."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from rainshed.config.settings import SETTINGS_FILE, RoutingSettings, Settings
from rainshed.config.toml import parse_toml
from rainshed.errors import RuleError
from rainshed.findings import SourceLocation
from rainshed.rules.files import (
    TomlFile,
    collecting_faults,
    errors_at,
    read_rule_file,
    validated,
)
from rainshed.rules.ldm.config import LDMD_CONF, read_ldm_config
from rainshed.rules.ldm.tables import tables_run_by
from rainshed.rules.routing.distribution import parse_distribution
from rainshed.rules.routing.pqact import parse_pqact
from rainshed.rules.routing.table import RoutingTable
from rainshed.rules.routing.toml_routes import parse_routes


def table_files(settings: Settings) -> list[Path]:
    rules = settings.rules
    found = [rules / name for name in (LDMD_CONF, "pqact.conf") if os.path.lexists(rules / name)]
    found += sorted(rules.glob("distribution/[!.]*.[xX][mM][lL]"))
    named = map(settings.path, settings.routing.tables)
    return list({f.resolve(): f for f in (settings.home / SETTINGS_FILE, *found, *named)}.values())


def read_table(files: Sequence[Path]) -> RoutingTable:
    """Read a table from its files. Errors are put in its remarks, and not raised.

    A file's suffix gives its format: .toml, .xml, or else a pqact.conf. An ldmd.conf stands for the
    tables that it runs. If it runs any, it also decides whether the pqact.conf beside it is read.
    """
    table, distribution, decided = RoutingTable(), {}, set()
    for file in files:
        if file.name == LDMD_CONF:
            table += tables_run_by(config := read_ldm_config(file))
            decided |= {file.with_name("pqact.conf").resolve()} if config.pqacts else set()
    decided |= {file.resolve() for file in table.files}
    for file in (file for file in files if file.resolve() not in decided):
        table.files.append(file)
        with collecting_faults(SourceLocation(file), table.remarks):
            if (text := read_rule_file(file)) is None:
                raise RuleError("There is no such file. Check the path.")
            if file.suffix.lower() == ".xml":
                distribution[file] = text
            elif file.suffix.lower() == ".toml":
                table += parse_routes(TomlFile(file, text))
            else:
                table += parse_pqact(text, file)
    return table + parse_distribution(distribution)


def digest_of(files: Sequence[Path]) -> str:
    """Return a hash of a table that ignores its files' paths and rainshed.toml's other settings."""
    digest = hashlib.sha256()
    for file in files:
        text = read_rule_file(file) or ""
        if file.suffix.lower() == ".toml":
            given = parse_toml(text, file)
            text = repr([given.get(section) for section in ("route", "filters")])
        digest.update(repr(text.splitlines()).encode())
    return digest.hexdigest()


def limits_in(file: Path) -> RoutingSettings:
    """Return the `[routing]` settings of a table that is run without a site."""
    given = TomlFile(file).content if file.suffix.lower() == ".toml" else {}
    with errors_at(SourceLocation(file)):
        return validated(RoutingSettings, given.get("routing", {}))
