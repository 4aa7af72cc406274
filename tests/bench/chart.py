"""A bar chart in SVG: one group of bars for each workload."""

from collections.abc import Mapping, Sequence
from html import escape

from bench.report import figure

# Told apart with any kind of colour blindness.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#999999", "#cc79a7", "#56b4e9"]
WIDTH, LABELS_WIDTH, BARS_WIDTH, BAR_HEIGHT, GROUP_GAP, TOP = 860, 290, 480, 15, 14, 76


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(text)}</text>'


def bar_chart(title: str, series: Sequence[str], groups: Mapping[str, Mapping[str, float]]) -> str:
    """Each group has its own scale, on which its longest bar fills the width."""
    shapes = [_text(16, 26, title, 'font-size="15" font-weight="bold"')]
    for index, name in enumerate(series):
        x = 16 + index * 170
        shapes += [f'<rect x="{x}" y="42" width="12" height="12" fill="{COLOURS[index]}"/>', _text(x + 18, 52, name)]
    y = TOP
    for label, values in groups.items():
        shapes.append(_text(LABELS_WIDTH - 10, y + len(series) * BAR_HEIGHT / 2 + 4, label, 'text-anchor="end"'))
        for colour, name in zip(COLOURS, series, strict=False):
            length = BARS_WIDTH * values.get(name, 0) / max(values.values())
            shapes.append(f'<rect x="{LABELS_WIDTH}" y="{y}" width="{length:.1f}" height="13" fill="{colour}"/>')
            shapes.append(
                _text(LABELS_WIDTH + length + 6, y + 11, figure(values[name]) if name in values else "not run")
            )
            y += BAR_HEIGHT
        y += GROUP_GAP
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y}" width="{WIDTH}" height="{y}" role="img"'
    frame = f'<title>{escape(title)}</title><rect width="{WIDTH}" height="{y}" fill="#fff"/>'
    return "\n".join([f'{svg} font-family="sans-serif" font-size="12" fill="#222">', frame, *shapes, "</svg>\n"])
