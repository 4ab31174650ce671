"""Make the manual's links to files outside docs/ work in the site, as they do on a git host.

Run as a script before the build, it copies each linked file into docs/files/, which git ignores.
Loaded as a Markdown extension, it rewrites each link to point to that copy.
"""

import re
import shutil
from pathlib import Path

from markdown import Extension, Markdown
from markdown.preprocessors import Preprocessor

DOCS_DIRECTORY = Path(__file__).resolve().parent
LINK = re.compile(r"\]\(\.\./((?:examples|oddsmith|benchmarks)/[^)]+)\)")
SOURCE_PAGE = """---
search:
  exclude: true
---

# `{path}`

````python
{source}````
"""


def get_copy_path(path: str) -> str:
    """Return the copy's path in docs/. Python source becomes a page, and other files download."""
    return f"files/{path}.md" if path.endswith(".py") else f"files/{path}"


def copy_linked_files() -> None:
    shutil.rmtree(DOCS_DIRECTORY / "files", ignore_errors=True)
    for page in DOCS_DIRECTORY.glob("*.md"):
        for path in LINK.findall(page.read_text(encoding="utf-8")):
            original = DOCS_DIRECTORY.parent / path
            if not original.is_file():
                raise SystemExit(f"docs/{page.name} links to {path}, which is not a file.")
            content = original.read_bytes()
            if path.endswith(".py"):
                content = SOURCE_PAGE.format(path=path, source=content.decode()).encode()
            copy = DOCS_DIRECTORY / get_copy_path(path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)


class LinkRewriter(Preprocessor):
    def run(self, lines: list[str]) -> list[str]:
        return [LINK.sub(lambda link: f"]({get_copy_path(link[1])})", line) for line in lines]


class RepositoryLinks(Extension):
    def extendMarkdown(self, md: Markdown) -> None:
        md.preprocessors.register(LinkRewriter(md), "repository_links", priority=10)


if __name__ == "__main__":
    copy_linked_files()
