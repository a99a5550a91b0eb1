"""An evaluation as a table, as per-item lines, and as a page."""

from html import escape
from pathlib import Path

from parascribe.collection.formats import json_text
from parascribe.core.tables import table, title, with_interval
from parascribe.data.locate import PictureFinder
from parascribe.metrics.evaluation import Evaluation

_HEALTH_TITLES = {
    "distinct": "distinct paragraphs, %",
    "repeats": "repeated trigrams, %",
    "echo": "word echo, % of sentences",
    "dangling": "dangling endings, %",
    "words": "words",
}
_SORTING = """
for (const head of document.querySelectorAll("th:has(button)")) head.onclick = () => {
  const sign = head.ariaSort === "descending" ? 1 : -1, body = document.querySelector("tbody");
  for (const other of head.parentNode.children) other.ariaSort = null;
  head.ariaSort = sign > 0 ? "ascending" : "descending";
  const score = row => Number(row.cells[head.cellIndex].textContent);
  for (const row of [...body.rows].sort((a, b) => sign * (score(a) - score(b)))) body.append(row);
};
"""


def score_table(evaluation: Evaluation) -> str:
    systems = [s for s in (evaluation.result, evaluation.other, evaluation.constant) if s]
    p_values = evaluation.p_values()
    rows = [["", *(system.name for system in systems), "references", *["p"] * bool(p_values)]]
    for metric in evaluation.scores:
        scores = [with_interval(s.scores[metric], s.intervals[metric]) for s in systems]
        rows.append(
            [title(metric), *scores, "", *([f"{p_values[metric]:.3f}"] if p_values else [])]
        )
    for name, label in _HEALTH_TITLES.items():
        figures = [*(system.health for system in systems), evaluation.reference_health]
        shown = [f"{each[name] * (1 if name == 'words' else 100):.1f}" for each in figures]
        rows.append([label, *shown, *[""] * bool(p_values)])
    legend = (
        f"{len(evaluation.items):,} items. Scores are pycocoevalcap's x 100, with 95% intervals."
    )
    if p_values:
        legend += " p is a two-sided paired bootstrap test of the first two columns."
    return f"{table(rows)}\n\n{legend}\n{evaluation.signature}"


def per_item_lines(evaluation: Evaluation) -> str:
    result = evaluation.result
    rows = (
        {"image_id": item.id, "paragraph": result.paragraphs[place]}
        | {metric: float(values[place]) for metric, values in result.per_item.items()}
        for place, item in enumerate(evaluation.items)
    )
    return "".join(json_text(row) + "\n" for row in rows)


def score_page(evaluation: Evaluation, finder: PictureFinder) -> str:
    from parascribe.data.thumbnails import embedded_thumbnail, page

    result, metrics = evaluation.result, ("Bleu_1", "Bleu_4", "METEOR", "ROUGE_L", "CIDEr")
    found = finder.find_all(name for item in evaluation.items for name in item.pictures)
    rows = []
    for place, (item, own) in enumerate(zip(evaluation.items, evaluation.pictures, strict=True)):
        paths = [found[name] for name in item.pictures if name in found]
        sources = filter(None, map(embedded_thumbnail, paths or [Path(own)] * bool(own)))
        cells = [
            "".join(f'<img src="{source}" alt="">' for source in sources) + escape(item.id),
            "".join(f"<p>{escape(text)}</p>" for text in item.texts),
            escape(result.paragraphs[place]),
            *(f"{100 * result.per_item[metric][place]:.1f}" for metric in metrics),
        ]
        rows.append("<tr>" + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>\n")
    totals = ", ".join(f"{title(m)} {100 * result.scores[m]:.2f}" for m in metrics)
    heads = ["Picture", "Reference", "Result", *(f"<button>{title(m)}</button>" for m in metrics)]
    body = (
        f"<p>{totals} (x 100). Choose a score's heading to sort by it.</p>"
        + "".join(f"<p>{escape(note)}</p>" for note in evaluation.notes)
        + f"<table><thead><tr>{''.join(f'<th>{head}</th>' for head in heads)}</tr></thead>"
        + f"<tbody>\n{''.join(rows)}</tbody></table>"
    )
    return page(f"Scores of {result.name}", body, _SORTING)
