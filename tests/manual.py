"""Extract code blocks from the documentation."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def read_code_blocks(page, language):
    """Return the fenced code blocks in `language` of the Markdown file `page`, relative to the project root."""
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"))
