"""Deciding a decoded file's dataset, the addresses of its fields, and the format of its store."""

from dataclasses import replace

from rainshed.catalog.dataset_names import dataset_by_name
from rainshed.catalog.tables.placement import Address, PlacedField, address_field
from rainshed.catalog.tables.source_paths import source_paths_of
from rainshed.errors import BadInputError, MemoryLimitError, RuleError
from rainshed.findings import Finding
from rainshed.names import slug
from rainshed.rules.schema import Schema
from rainshed.store.roots.flushing import flush
from rainshed.store.staging import Decoded
from rainshed.tasks.batch import IngestItem
from rainshed.tasks.site import Site


def with_placement(site: Site, schema: Schema, file: IngestItem, decoded: Decoded) -> IngestItem:
    """Return the file with its decoded data, and with where that data is to be stored."""
    file = replace(file.with_findings(*decoded.findings), decoded=decoded)
    return _in_format(_with_addresses(file, schema, site), site) if decoded.has_data else file


def _with_addresses(file: IngestItem, schema: Schema, site: Site) -> IngestItem:
    """Decide the file's dataset, and the address of each of its fields."""
    given = file.job.given_dataset
    placed: dict[Address, PlacedField] = {}
    unplaced = []
    for staged in file.decoded.fields:
        try:
            stores = () if file.job.is_in_place else (site.store.composition,)
            field = address_field(staged, schema, given, *stores)
            if (other := placed.setdefault(field.address, field)) is not field:
                raise RuleError(f"the schema cannot tell it from field {other.staged.position}")
        except RuleError as error:
            message = f"field {staged.position} has no place: {error}"
            unplaced.append(Finding("quarantine", "schema", message, staged.position))
    datasets = [address.dataset for address in placed]
    if file.decoded.file_store or (file.decoded.fields and not placed):
        datasets = [given or _suggested_dataset(file, site)]
    datasets += file.decoded.reports.datasets if file.decoded.reports else []
    datasets = [given] if given else list(dict.fromkeys(datasets))
    return replace(file.with_findings(*unplaced), fields=[*placed.values()], datasets=datasets)


def _suggested_dataset(file: IngestItem, site: Site) -> str:
    if file.decoded.dataset:
        return slug(str(file.decoded.dataset))
    connection, job = site.database.connection(), file.job
    source = source_paths_of(connection, [job.product_id]).get(job.product_id)
    return dataset_by_name(
        connection, site.settings, job.name, source.archive_names if source else ()
    )


def _in_format(file: IngestItem, site: Site) -> IngestItem:
    """Convert a tree to HDF5 if its dataset asks for that. All trees are first staged as Zarr."""
    staged = None if file.job.is_in_place else file.decoded.file_store
    if not staged or staged.suffix != ".zarr" or site.store.format_of(file.datasets[0]) == "zarr":
        return file
    from rainshed.store.hdf5.trees import tree_to_hdf5

    try:
        site.sandbox.call(tree_to_hdf5, staged, converted := staged.with_suffix(".nc"))
    except MemoryLimitError as error:
        return file.with_findings(error.finding("memory", "it"))
    except BadInputError as error:
        return file.with_findings(error.finding("hdf5"))
    flush([converted])
    return replace(file, decoded=replace(file.decoded, file_store=converted))
