"""The manual's pages, read as Markdown."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


class Block(NamedTuple):
    language: str
    code: str


class Page:
    def __init__(self, path):
        self.path = path
        self.name = path.name
        self._tokens = MarkdownIt("commonmark").enable("table").parse(path.read_text())
        self._inline = [child for token in self._tokens for child in token.children or ()]

    @property
    def blocks(self):
        """Those that are code, and not a picture or a program's output."""
        fences = (each for each in self._tokens if each.type == "fence")
        return [Block(each.info, each.content) for each in fences if each.info not in ("", "text")]

    @property
    def spans(self):
        """The code inside sentences and tables."""
        return [each.content for each in self._inline if each.type == "code_inline"]

    @property
    def links(self):
        targets = (each.attrGet("href") or each.attrGet("src") for each in self._inline)
        return [each for each in targets if each and "://" not in each]

    @property
    def anchors(self):
        """As GitHub makes them."""
        headings = (self._tokens[index + 1] for index, each in enumerate(self._tokens) if each.type == "heading_open")
        titles = ("".join(part.content for part in each.children) for each in headings)
        slugs = Counter(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)
        return {f"{slug}-{repeat}" if repeat else slug for slug, count in slugs.items() for repeat in range(count)}


PAGES = {path.name: Page(path) for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")))}
