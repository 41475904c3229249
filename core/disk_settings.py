"""The `[disk]` section of rainshed.toml."""

from rainshed.sections import Section


class DiskSettings(Section):
    pass
