"""Where a file came from, as a path within a tree of folders."""

from dataclasses import dataclass

from rainshed.catalog.database import Connection, one
from rainshed.catalog.queue import Job


@dataclass(frozen=True)
class SourcePath:
    """A tree is a watched folder, a folder that was handed in, a server, a bucket or an archive."""

    tree: str
    folder: str
    name: str

    @classmethod
    def of(cls, origin: str, folder: str, name: str) -> "SourcePath":
        """Build it from a product's labels. An origin is a whole path, or else only a sender."""
        return cls(origin.removesuffix(_joined("", folder, name)), folder, name)

    @property
    def parent(self) -> str:
        return _joined(self.tree, self.folder)

    def is_in_another_folder_than(self, other: "SourcePath") -> bool:
        """Tell whether the two lie in different folders of one tree."""
        if self.parent == other.parent:
            return False
        if self.folder and other.folder:
            # Trees are not compared, since the mirrors of one server have different names.
            return self.folder != other.folder
        # A file that was handed in by itself may lie within the other's tree.
        alone, in_tree = (other, self) if self.folder else (self, other)
        return bool(in_tree.folder) and f"{alone.parent}/".startswith(f"{in_tree.tree}/")


def source_path_of(connection: Connection, job: Job) -> SourcePath:
    query = "SELECT origin, folder FROM products WHERE id = %s"
    return SourcePath.of(**one(connection.execute(query, [job.product_id])), name=job.name)


def _joined(first: str, *rest: str) -> str:
    return "/".join([first, *filter(None, rest)])
