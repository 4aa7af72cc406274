"""A reader for the Prometheus text format."""

import re

_SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: "\n" if match[1] == "n" else match[1], text)


class Metrics:
    def __init__(self, text: str) -> None:
        self.text = text
        self.samples = [
            (match[1], {key: _unescape(value) for key, value in _LABEL.findall(match[2] or "")}, float(match[3]))
            for line in text.split("\n")
            if (match := _SAMPLE.match(line))
        ]

    def values(self, name: str, **labels: str) -> list[float]:
        return [value for key, have, value in self.samples if key == name and labels.items() <= have.items()]

    def total(self, name: str, **labels: str) -> float:
        """The sum of the series with these labels. There must be one, so that a misspelt name cannot read as zero."""
        values = self.values(name, **labels)
        if not values:
            raise KeyError(f"no series {name} {labels}")
        return sum(values)
