"""What the step `validate` runs.

`expectations.py` gives a batch's statistics to Great Expectations. The checks are read in
`rules/validation/`.
"""

import sys
from importlib.util import LazyLoader, find_spec, module_from_spec

import scipy

# Great Expectations imports this for a few rare expectations. It is a quarter of the import.
if "scipy.stats" not in sys.modules and (_spec := find_spec("scipy.stats")) and _spec.loader:
    _spec.loader = LazyLoader(_spec.loader)
    scipy.stats = sys.modules[_spec.name] = module_from_spec(_spec)
    _spec.loader.exec_module(scipy.stats)
