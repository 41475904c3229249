"""How many bytes of arrays each dataset has in the stores."""

from rainshed.catalog.database import Connection


def dataset_sizes(connection: Connection) -> dict[str, int]:
    rows = connection.execute(
        """
        SELECT dataset, sum(size)::bigint AS size FROM (
            SELECT dataset, size FROM runs WHERE last_time IS NOT NULL UNION ALL
            SELECT dataset, stored_size FROM files WHERE held > reports AND kind <> 'grib'
        ) AS stored GROUP BY dataset ORDER BY dataset
        """
    )
    return {row["dataset"]: row["size"] for row in rows}
