"""LDM-6, the protocol of Unidata's LDM, as one more transport for the relay's log and links.

Start with `requesting.py`, which runs a REQUEST, and `server.py`, which answers other LDMs. They
receive products through `receiving.py` and `intake.py`, and send them through `feeding.py`.
`rpc.py` and `messages.py` are the format on the wire. `pipe_stream.py` is pqact's -metadata format.
"""
