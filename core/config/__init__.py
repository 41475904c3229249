"""The settings of rainshed.toml.

Start with `settings.py`. Most other modules are its sections, built from `sections.py` and
`sizes.py`. `toml.py` parses the file, and `template.toml` shows every setting.
"""
