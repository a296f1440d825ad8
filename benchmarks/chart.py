"""The README's chart: each wait as a share of stock Ray's."""

import statistics
from collections.abc import Sequence
from html import escape

from benchmarks.environments import ROOT
from benchmarks.measuring import Result

TARGET = ROOT / "docs" / "start-up.svg"
_LEFT, _FULL, _ROW, _TOP = 290, 330, 46, 44
_OURS, _THEIRS = "#2563eb", "#b6bcc6"


def _bar(x: float, y: float, width: float, colour: str, label: str) -> str:
    rectangle = f'<rect x="{x}" y="{y}" width="{width:.1f}" height="14" rx="2" fill="{colour}"/>'
    return f'{rectangle}<text x="{x + width + 6:.1f}" y="{y + 11.5}">{escape(label)}</text>'


def draw(results: Sequence[Result]) -> None:
    parts = [_bar(_LEFT, 12, 14, _OURS, "Rayplex"), _bar(_LEFT + 100, 12, 14, _THEIRS, "Stock Ray (shorter is better)")]
    for index, result in enumerate(results):
        y, (ours, theirs) = _TOP + index * _ROW, map(statistics.median, (result.ours, result.theirs))
        scale = _FULL / max(ours, theirs)
        parts += [
            f'<text x="{_LEFT - 12}" y="{y + 20}" text-anchor="end">{escape(result.what.replace("`", ""))}</text>',
            _bar(_LEFT, y, ours * scale, _OURS, f"{ours:.2g} s, {result.ratio:.1f}x faster"),
            _bar(_LEFT, y + 17, theirs * scale, _THEIRS, f"{theirs:.2g} s"),
        ]
    size = f'width="{_LEFT + _FULL + 130}" height="{_TOP + len(results) * _ROW}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1f2937">'
    TARGET.write_text("\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>\n"]))
