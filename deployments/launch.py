"""Runs one of the supervisor's processes, with the collector set up before anything is imported."""

import atexit
import gc
import runpy
import sys

if __name__ == "__main__":
    # Imports and batches make many small objects and few cycles. The default looks after every 700.
    gc.set_threshold(20_000)
    # Or the interpreter takes every library apart on its way out.
    atexit.register(gc.freeze)
    runpy.run_module(f"{__package__}.{sys.argv.pop(1)}", run_name="__main__", alter_sys=True)
