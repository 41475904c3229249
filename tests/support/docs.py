"""The pages of the manual, and the examples in them."""

import re
from pathlib import Path

TOP = Path(__file__).parents[2]
PAGES = [TOP / "README.md", TOP / "CONTRIBUTING.md", *sorted(TOP.glob("docs/**/*.md"))]


def blocks(page, language):
    """Return the text of a page's code blocks in one language."""
    (file,) = TOP.glob(f"docs/**/{page}")
    return re.findall(rf"```{language}\n(.*?)```", file.read_text(), re.DOTALL)
