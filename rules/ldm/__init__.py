"""LDM's ldmd.conf. `config.py` reads it, and `access.py` says what it lets a host take or push."""
