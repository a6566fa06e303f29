"""One HTML file that needs no network: tables, charts and the replay viewer."""

import base64
import gzip
import hashlib
import json
import re
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from covey.core.files import MEGABYTE, replacing
from covey.core.options import printable
from covey.evaluation.report.colours import colour_of
from covey.evaluation.report.scenes import Scene
from covey.evaluation.report.tables import ReportTable, shown, visible

MAX_SCENE_BYTES = 40 * MEGABYTE
_FULL = "The viewer leaves out the later games, to keep this file small."
_JSON_ESCAPES = re.compile(r"(?:\\u....|\\[^u])+")
_SCRIPTS = ("charts.js", "diagram.js", "tables.js", "viewer.js")
_LINKED = {
    ".csv": "Tables",
    ".json": "Results",
    ".tex": "LaTeX",
    ".pdf": "Figures",
    ".svg": "Figures",
    ".gif": "Animations",
}


class Page:
    def __init__(self, title: str) -> None:
        self.title = title
        self.notes: list[str] = []
        #: Which games the viewer has.
        self.coverage = ""
        self.colours: dict[str, str] = {}
        #: Each has a `title`, an `x` label and `lines` or `rows`, as charts.js describes them.
        self.charts: list[dict[str, Any]] = []
        #: The first leads the page, and the rest follow the viewer.
        self.tables: list[ReportTable] = []
        #: The meaning of the game's own columns, in whichever table they stand.
        self.explained: Mapping[str, str] = {}
        self.logs: list[tuple[str, str]] = []
        #: Names of the files beside the page, by kind.
        self.files: dict[str, list[str]] = {}
        self._scenes: list[tuple[str, str]] = []

    def colour(self, player: str) -> str:
        return self.colours.setdefault(player, colour_of(len(self.colours)))

    def has_room(self) -> bool:
        """For another scene. If not, the page says that some are left out."""
        room = sum(len(data) for _, data in self._scenes) < MAX_SCENE_BYTES
        if not room and _FULL not in self.notes:
            self.notes.append(_FULL)
        return room

    def add_scene(self, title: str, scene: Scene) -> None:
        self._scenes.append((title, _packed(scene)))

    def link_files(self, folder: Path, *coming: str) -> None:
        """Those in the page's `folder`, and any that will be written after it."""
        names = sorted({*coming, *(path.name for path in folder.glob("[!.]*") if path.is_file())})
        for kind in _LINKED.values():
            if own := [name for name in names if _LINKED.get(Path(name).suffix) == kind]:
                self.files[kind] = own

    def write(self, path: Path) -> None:
        files = resources.files(__package__)
        script = "\n".join(files.joinpath(name).read_text("utf-8") for name in _SCRIPTS)
        template = jinja2.Template(
            files.joinpath("page.html").read_text("utf-8"),
            autoescape=True,
            trim_blocks=True,
            finalize=lambda own: own if hasattr(own, "__html__") else printable_lines(str(own)),
        )
        html = template.render(
            page=self,
            tables=[own._replace(rows=visible(own.rows)) for own in self.tables if own.rows],
            scenes=self._scenes,
            charts=_packed(self.charts),
            shown=shown,
            style=files.joinpath("page.css").read_text("utf-8"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        with replacing(path) as draft:
            draft.write_text(html, encoding="utf-8", errors="replace")


def printable_lines(text: str) -> str:
    """As `printable`, but line breaks and tabs stay."""
    parts = re.split(r"(\r?\n|\t)", text)
    parts[::2] = [part if part.isprintable() else printable(part) for part in parts[::2]]
    return "".join(parts)


def _packed(content: Any) -> str:
    """Small, with all its text printable, and with no character that means anything to HTML."""
    text = json.dumps(content, separators=(",", ":"))
    # JSON escapes every character that might not print, so only its escapes need a look.
    text = _JSON_ESCAPES.sub(lambda m: json.dumps(printable(json.loads(f'"{m[0]}"')))[1:-1], text)
    return base64.b64encode(gzip.compress(text.encode(), 5, mtime=0)).decode()
