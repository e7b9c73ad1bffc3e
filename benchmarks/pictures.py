"""Draws the figures of the docs: tagged text, F1 against speed, and perplexity against time.

python benchmarks/pictures.py [LM_TRAINING_OUTPUT...]

The tags are the bundled model's, and the speeds come from the table in docs/results.md.
"""

import json
import re
import sys
from pathlib import Path

from matplotlib import pyplot
from transformers import pipeline

import fofe_hf

DOCS = Path(__file__).parent.parent / "docs"
LINES = [
    "Ada Lovelace was born in London, and her notes on the work of Charles Babbage",
    "are kept by the University of Oxford. A British bank put Alan Turing on a note.",
]
COLOURS = {"PER": "#e6d4f7", "LOC": "#cfe8fb", "ORG": "#d3f0d0", "MISC": "#fbe9c0"}
# A row of the speed table: name, F1, and words per second on one core.
SPEED_TABLE_ROW = re.compile(r"^\| ([^|]+) \| (\d\d\.\d) \| ([\d,]+) \| \d", re.MULTILINE)


def save_figure(figure, name: str) -> None:
    figure.savefig(DOCS / "images" / name, bbox_inches="tight", metadata={"Date": None})


def draw_tagged_text() -> None:
    figure = pyplot.figure(figsize=(8, 0.9))
    predictions = pipeline("ner", fofe_hf.default_model())(LINES)
    for row, (line, entities) in enumerate(zip(LINES, predictions, strict=True)):
        segments = []
        offset = 0
        for entity in entities:
            segments += [
                (line[offset : entity["start"]], None),
                (entity["word"], entity["entity_group"]),
            ]
            offset = entity["end"]
        left = 0
        for words, label in [*segments, (line[offset:], None)]:
            box = {"boxstyle": "round,pad=0.2", "color": COLOURS[label]} if label else None
            caption = f"{words}  {label}" if label else words.strip()
            artist = figure.text(left, 0.65 - 0.45 * row, caption, bbox=box, size=10)
            left += artist.get_window_extent().width / figure.bbox.width
            left += 0.009 if caption else 0
    save_figure(figure, "tagged.svg")


def plot_speed() -> None:
    figure, axes = pyplot.subplots(figsize=(7, 3.2))
    section = (DOCS / "results.md").read_text("utf-8").partition("\n## Speed")[2]
    for name, f1, rate in SPEED_TABLE_ROW.findall(section.partition("\n## ")[0]):
        point = int(rate.replace(",", "")), float(f1)
        axes.plot(*point, "o", color="#c2410c" if "fofe" in name else "#475569")
        label = name.replace("`", "").partition(",")[0]
        is_below = "fast" in name  # Avoids overlapping the adjacent label.
        offset = 0, -13 if is_below else 7
        axes.annotate(label, point, offset, textcoords="offset points", ha="center", size=9)
    axes.set(xscale="log", xlabel="Words per second, on one core", ylabel="CoNLL-2003 test F1")
    axes.margins(0.12, 0.2)
    save_figure(figure, "speed.svg")


def plot_perplexity(files: list[str]) -> None:
    figure, axes = pyplot.subplots(figsize=(7, 3.2))
    for run in (json.loads(Path(file).read_text()) for file in files):
        is_fofe = run["system"] == "fofe"
        label = f"{'FOFE' if is_fofe else 'LSTM'}, {run['epochs']:g} epochs"
        axes.plot(*zip(*run["points"], strict=True), "o-" if is_fofe else "s--", label=label)
    axes.set(xlabel="CPU seconds of training", ylabel="Dev perplexity")
    axes.legend()
    save_figure(figure, "perplexity.svg")


if __name__ == "__main__":
    pyplot.rcParams.update({"svg.hashsalt": "fofe", "text.hinting": "no_hinting"})
    (DOCS / "images").mkdir(exist_ok=True)
    draw_tagged_text()
    plot_speed()
    if sys.argv[1:]:
        plot_perplexity(sys.argv[1:])
