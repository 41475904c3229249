"""Finding the copy of a field that release 0.1.0 stored under a key with fewer keywords.

Such fields keep their keys after an upgrade, since only their raw files could give the new ones.
Without this, a field that is sent again would be stored beside its former copy.
"""

from collections.abc import Sequence

from rainshed.catalog.tables.placement import distinguishing_keywords
from rainshed.fields import Key

# A branch of the query for rivals, in which `wanted` has `key`, `former_key` and `own_file`.
# An analysis and its forecast had one key, so only the file's name tells which of them is stored.
FORMER_COPY = """
    SELECT id, file_id, position FROM fields
    WHERE key = wanted.former_key AND has_former_key AND (
        key - 'param' = wanted.key - 'param' - 'paramid'
        OR (SELECT name FROM files WHERE id = file_id)
           = (SELECT name FROM files WHERE id = wanted.own_file))
"""


def former_keys(keys: Sequence[Key]) -> list[Key | None]:
    """Return the key that release 0.1.0 gave each of these fields.

    It is None if that key is unchanged, or belongs to another of the fields.
    """
    taken = {frozenset(key.items()) for key in keys}
    formers: list[Key | None] = []
    for key in keys:
        added = distinguishing_keywords(key)
        former = {keyword: value for keyword, value in key.items() if keyword not in added}
        if former.get("paramid", "").startswith("p"):
            former["param"] = former.pop("paramid")
        formers.append(None if frozenset(former.items()) in taken else former)
        taken.add(frozenset(former.items()))
    return formers
