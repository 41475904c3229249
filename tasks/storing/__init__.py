"""What the step `store` decides and sends before it publishes.

Start with `candidates.py`, which chooses the parts of a file that passed validation.
`remote_stores.py` sends those that belong at other sites.
"""
