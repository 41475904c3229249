"""One faithful Zarr store for each file that decodes to a tree."""

from rainshed.store.trees.joining import join_trees
from rainshed.store.trees.reading import open_tree
from rainshed.store.trees.writing import TreeWriter

__all__ = ["TreeWriter", "join_trees", "open_tree"]
