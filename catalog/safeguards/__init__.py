"""What protects data: holds keep it from deletion, and tokens control who reads and writes it.

`copies.py` keeps the holds and the revoked tokens outside the catalogue too, to survive a restore.
"""
