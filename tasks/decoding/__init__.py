"""What the step `decode` does before and after decoding, and the program of its sandbox.

Start with `triage.py`, which comes first and hands archives to `unpacking.py`. `sandbox_process.py`
decodes the other files, and `placing.py` decides where their data is to be stored.
"""
