"""Builds the Markdown pages as a site. The source folder is the root of the repository."""

import posixpath
import re
from pathlib import Path

project = "adcompiler"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "docs/*.md", "docs/site/*.rst", "*/README.md"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 3
autodoc_typehints = "none"
default_role = "literal"  # docstrings quote code as Markdown does
html_theme = "furo"
html_title = project


def add_navigation(app, name, source):
    """The sidebar has the sections and the order of the manual's index."""
    if name != root_doc:
        return
    index = (Path(app.srcdir) / "docs" / "README.md").read_text("utf-8")
    for section in index.split("\n## ")[1:]:
        title = section.partition("\n")[0]
        links = re.findall(r"\]\(([^)]+)\.md\)", section)
        pages = [posixpath.normpath(f"docs/{link}") for link in links]
        pages[1:1] = ["docs/site/reference"] * (title == "Reference")
        pages += ["docs/README"] * (title == "Reference")
        source[0] += (
            f"\n```{{toctree}}\n:hidden:\n:caption: {title}\n\n" + "\n".join(pages) + "\n```\n"
        )


def setup(app):
    app.connect("source-read", add_navigation)
