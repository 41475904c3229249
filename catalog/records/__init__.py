"""The XML repository: the records of datasets and files, and the inventory beside them."""
