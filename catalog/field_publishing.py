"""Making files' GRIB fields current: arrays first, then the rows that point to them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from psycopg.types.json import Jsonb

from rainshed.catalog.database import Connection, Row
from rainshed.catalog.handover import Candidate, Handover, hand_over
from rainshed.catalog.placement import PlacedField
from rainshed.catalog.rooting import note_data_on
from rainshed.catalog.runs import Run
from rainshed.store.runs.axes import reference_time
from rainshed.store.runs.layout import Part
from rainshed.store.stores import Stores

_COLUMNS = "file_id, position, variable_id, cell, key, valid_time, part, slots, size"


@dataclass
class _Contender:
    """A file's field, and the current ones that it competes with."""

    file_id: int
    field: PlacedField
    run: Run
    rivals: list[Row]
    part: Part | None = None

    @property
    def lost_to(self) -> int | None:
        return max((rival["file_id"] for rival in self.rivals if rival["is_later"]), default=None)


def in_turns(
    candidates: Sequence[Candidate], runs: Mapping[int, Sequence[Run]]
) -> list[list[Candidate]]:
    """Groups that can each be published at once: files for the same runs, with no field in common.

    A file comes after any earlier one that it may repeat or replace. A whole store goes alone, as
    does a file that gets an HDF5 file of its own.
    """
    groups: dict[tuple[int, Hashable], list[Candidate]] = defaultdict(list)
    last_turns: dict[Hashable, int] = {}
    for candidate in candidates:
        file_id = candidate.job.file_id
        stakes: list[Hashable] = [candidate.job.checksum]
        stakes += [frozenset(field.key.items()) for field in candidate.fields]
        stakes += [field.address for field in candidate.fields]
        stakes += [candidate.datasets[0]] if candidate.whole else []
        turn = 1 + max(last_turns.get(stake, 0) for stake in stakes)
        last_turns |= dict.fromkeys(stakes, turn)
        is_alone = candidate.whole or any(run.format == "hdf5" for run in runs[file_id])
        groups[turn, file_id if is_alone else frozenset(runs[file_id])].append(candidate)
    return [groups[each] for each in sorted(groups, key=lambda each: each[0])]


def publish_fields(
    connection: Connection,
    stores: Stores,
    candidates: Sequence[Candidate],
    runs: Mapping[int, Sequence[Run]],
) -> None:
    """A group from `in_turns`. `runs` has, by file id, each field's run, with its slot allotted."""
    by_file = [_contenders(each, runs[each.job.file_id]) for each in candidates]
    contenders = [contender for each in by_file for contender in each]
    _find_rivals(connection, contenders)
    winners: dict[Run, list[_Contender]] = defaultdict(list)
    for contender in contenders:
        winners[contender.run] += [] if contender.lost_to else [contender]
    for run, placed in winners.items():
        for each, part in zip(placed, run.place(stores, [w.field for w in placed]), strict=True):
            each.part = part

    with connection.transaction():
        won = [winner for placed in winners.values() for winner in placed]
        delete_field_rows(connection, [rival["id"] for winner in won for rival in winner.rivals])
        _add_rows(connection, won)
        for run, placed in winners.items():
            _grow(connection, run, [winner.field for winner in placed])
        note_data_on(connection, [run.root for run in winners])
        hand_over(connection, *map(_handover, candidates, by_file))


def delete_field_rows(connection: Connection, ids: Sequence[int]) -> None:
    connection.execute(
        """
        WITH gone AS (DELETE FROM fields WHERE id = ANY(%s) RETURNING variable_id, size)
        UPDATE runs SET size = size - freed FROM (
            SELECT run_id, sum(size) AS freed FROM gone
            JOIN variables ON variables.id = variable_id JOIN groups ON groups.id = group_id
            GROUP BY run_id
        ) AS losses WHERE runs.id = run_id
        """,
        [ids],
    )


def _contenders(candidate: Candidate, runs: Sequence[Run]) -> list[_Contender]:
    return [
        _Contender(candidate.job.file_id, field, run, rivals=[])
        for field, run in zip(candidate.fields, runs, strict=True)
    ]


def _find_rivals(connection: Connection, contenders: Sequence[_Contender]) -> None:
    """The current fields in the same cells, and those with the same keys in other stores."""
    wanted = [
        {"number": number, "variable_id": each.run.locate(each.field.address)[1].id}
        | {"cell": each.field.address.cell, "key": each.field.key, "own_file": each.file_id}
        for number, each in enumerate(contenders)
    ]
    rivals = connection.execute(
        """
        SELECT number, rival.id, file_id,
               (SELECT rank FROM files WHERE id = file_id)
               > (SELECT rank FROM files WHERE id = own_file) AS is_later
        FROM jsonb_to_recordset(%s) AS wanted (
                number integer, variable_id bigint, cell text[], key jsonb, own_file bigint),
            LATERAL (
                SELECT id, file_id FROM fields
                WHERE variable_id = wanted.variable_id AND cell = wanted.cell
                UNION SELECT id, file_id FROM fields WHERE key = wanted.key
            ) AS rival
        """,
        [Jsonb(wanted)],
    )
    for rival in rivals:
        contenders[rival["number"]].rivals.append(rival)


def _add_rows(connection: Connection, winners: Sequence[_Contender]) -> None:
    with connection.cursor().copy(f"COPY fields ({_COLUMNS}) FROM STDIN") as copy:
        for winner in winners:
            address, staged, part = winner.field.address, winner.field.staged, winner.part
            where = (winner.run.locate(address)[1].id, list(address.cell))
            what = (Jsonb(winner.field.key), staged.valid_time)
            within = (part.file, list(part.slots)) if part else (None, None)
            copy.write_row([winner.file_id, staged.position, *where, *what, *within, staged.size])


def _grow(connection: Connection, run: Run, fields: Sequence[PlacedField]) -> None:
    times = [time for field in fields if (time := reference_time(field.key))]
    connection.execute(
        """
        UPDATE runs SET updated = now(), settled = settled AND format = 'zarr', size = size + %s,
            first_time = least(first_time, %s), last_time = greatest(last_time, %s)
        WHERE id = %s
        """,
        [
            sum(field.staged.size for field in fields),
            min(times, default=None),
            max(times, default=None),
            run.id,
        ],
    )


def _handover(candidate: Candidate, contenders: Sequence[_Contender]) -> Handover:
    run = contenders[0].run
    won = [each for each in contenders if not each.lost_to]
    part = next((each.part for each in won if each.run is run), None)
    return Handover(
        candidate,
        run.root,
        run.layout.path + (f"/{part.file}" if part else ""),
        gained=len(won),
        taken_from=Counter(rival["file_id"] for each in won for rival in each.rivals),
        lost_to=max((each.lost_to for each in contenders if each.lost_to), default=None),
    )
