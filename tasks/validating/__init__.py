"""What the step `validate` runs.

`expectations.py` gives a batch's statistics to Great Expectations. The checks are read in
`rules/validation/`.
"""
