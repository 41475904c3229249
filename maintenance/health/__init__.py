"""The queries behind `rainshed status` and the monitoring pages.

Start with `status_report.py`. `activity.py` measures rates and latency, and `silence.py` finds the
sources that have stopped sending. `report_counts.py` counts the reports in a file of text.
"""
