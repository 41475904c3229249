"""The `rainshed` command, which only parses arguments, calls the other folders and prints.

Start at `main.py`, which registers the commands in `commands/`. `common.py` has the options and the
printing that they share, and `file_lookup.py` finds the files that a user names.
"""
