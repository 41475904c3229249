"""What the step `record` adds to the outcome of a file.

`purge_warnings.py` warns if the next purge will delete it, and `upload_reviews.py` prepares what an
upload's report says of it.
"""
