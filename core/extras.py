"""The optional parts of an installation."""

from importlib.util import find_spec

from rainshed.errors import SettingsError

# By the URL scheme that needs it: the extra, and the library that it installs.
_EXTRAS = {
    "amqp": ("sarracenia", "amqp"),
    "mqtt": ("wis2", "paho"),
    "sftp": ("sftp", "paramiko"),
}


def require_extra(protocol: str) -> None:
    """Raise SettingsError, with the command to run, if a protocol's library is not installed."""
    if protocol in _EXTRAS and not find_spec(_EXTRAS[protocol][1]):
        extra = _EXTRAS[protocol][0]
        raise SettingsError(
            f"{protocol}:// needs Rainshed's extra {extra}. "
            f"In its clone, run: uv tool install '.[{extra}]' (or '.[all]', for every extra)"
        )
