"""The commands, in a module for each or for a few that belong together.

A command's docstring is its `--help`. Each imports what it needs when it is called, so that help is
quick. Each module has a Typer `app`; list a new module in `../main.py`.
"""
