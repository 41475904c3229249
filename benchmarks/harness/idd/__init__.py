"""The products of the IDD, made from the samples. Start at `feeds.py`."""
