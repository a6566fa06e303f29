"""Reading the pages and tables of a report."""

import csv

from PIL import ImageColor

NAMES = ["Süd & <Ost>", "=west", "</script><img src=x onerror=alert(1)>", "[red]a\x1b[2J"]


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def explained(page):
    """What the first table says of each of its columns."""
    lines = page.locator(".leading .explained").all_text_contents()
    return dict(line.split(": ", 1) for line in lines)


def hidden_cells(page):
    """The columns with a cell that only scrolling sideways would show."""
    script = """cells => cells.filter(cell => {
        const [box, frame] = [cell, cell.closest('.scrolls')].map(e => e.getBoundingClientRect());
        return cell.textContent && (!box.width || box.right > Math.min(frame.right, innerWidth) + 1)
    }).map(cell => cell.dataset.name)"""
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return set(page.eval_on_selector_all("td", script))


def keys(page, where):
    """The colours that stand beside each name."""
    script = """keys => keys.map(key =>
        [key.textContent, key.querySelector('.swatch').style.backgroundColor])"""
    found = {}
    for name, colour in page.eval_on_selector_all(f"{where} .key", script):
        found.setdefault(name, set()).add(ImageColor.getrgb(colour))
    return found
