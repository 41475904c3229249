"""Uses of the steps outside a flow run.

`archiver.py` stores a model's fields through `inline_ingest.py`. `dry_run.py` checks an upload,
`repair.py` decodes a file again for `verify --repair`, and `check.py` is `rainshed check`.
"""
