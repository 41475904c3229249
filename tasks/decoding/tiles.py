"""Sending a GOES tile to wait for the rest of its scene. Only its content tells that it is one."""

from rainshed.decoders.netcdf.tiles import Tile
from rainshed.errors import RuleError
from rainshed.findings import Finding
from rainshed.routing.joining import collect, collected_tile
from rainshed.routing.tables import joins
from rainshed.routing.tables.outputs import given_datasets
from rainshed.tasks.batch import Batch, IngestItem


def collect_tile(batch: Batch, file: IngestItem, tile: Tile) -> IngestItem | None:
    """Take a tile out of the batch. Return it with its fault if joining it has already failed."""
    connection, product_id = batch.lease.connection, file.job.product_id
    if fault := joins.fault_in_joining(connection, product_id):
        return file.with_findings(Finding("quarantine", "scene", fault))
    try:
        routes = batch.site.routes.refreshed()
    except RuleError as error:
        batch.lease.put_back([file.job.file_id], str(error), suspect=False)
        return None
    part = collected_tile(routes, product_id, tile, given_datasets(connection, [product_id]))
    with connection.transaction():
        collect(connection, routes, [part])
        joins.suggest_dataset(connection, product_id, tile.scene.dataset)
    return None
