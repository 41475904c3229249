"""Purge rules: how they are read, and which versions of the data they delete.

A version is the data of one reference time, such as a model run or a radar scan.

Start with `model.py`. `loading.py` builds its rules from `toml_rules.py` and `xml_rules.py`, which
both parse a rule's limits with `limits.py`. `kinds.py` lists the kinds of data.
`rainshed.maintenance.retention` does the deleting.
"""
