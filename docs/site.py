"""MkDocs hooks that make one site of the README, the changelog and this folder."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
_OUTSIDE = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
_LINK = re.compile(r"(!?\[[^\]]*\])\((?!https?:|#)([^)#]+)(#[^)]*)?\)")


def on_files(files: Any, config: Any) -> None:
    for source, name in _OUTSIDE.items():
        files.append(File.generated(config, name, abs_src_path=str(ROOT / source)))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Links are written for the repository. One to a source file becomes its bare text."""

    def relink(link: re.Match[str]) -> str:
        target = (Path(page.file.abs_src_path).parent / link[2]).resolve().relative_to(ROOT)
        if target.parts[0] != "docs" and str(target) not in _OUTSIDE:
            return link[1][1:-1]
        inside = _OUTSIDE.get(str(target)) or target.relative_to("docs").as_posix()
        return f"{link[1]}({'../' * page.file.src_uri.count('/')}{inside}{link[3] or ''})"

    return _LINK.sub(relink, markdown)
