"""An evaluation as a table, as per-item lines, and as a page."""

from html import escape

from parascribe.collection.formats import json_text
from parascribe.core.progress import log, track
from parascribe.core.tables import table, title, with_interval
from parascribe.data.locate import PictureFinder
from parascribe.metrics.evaluation import Evaluation, System, find_pictures
from parascribe.metrics.names import VERIFIED

_HEALTH_TITLES = {
    "distinct": "distinct paragraphs, %",
    "repeats": "repeated trigrams, %",
    "echo": "word echo, % of sentences",
    "dangling": "dangling endings, %",
    "words": "words",
}
PICTURE_PIXELS = 480  # about 30 kB each
_PAGE_METRICS = ("Bleu_1", "Bleu_4", "METEOR", "ROUGE_L", "CIDEr", "CHAIRi", "false_share")
_TITLES = {
    "false_sentences": "false sentences expected in 100 texts",
    "false_share": "false sentences expected, %",
}
_STYLE = """
dl { display: flex; flex-wrap: wrap; gap: .4rem 1.2rem; margin: 0; }
dt, h3, small { color: var(--soft); font-size: .8rem; font-weight: 400; margin: 0; }
dd { margin: 0; font-weight: 600; font-variant-numeric: tabular-nums; }
main > dl div { background: var(--panel); padding: .6rem .7rem; border-radius: .5rem; }
main > dl { display: grid; gap: .5rem; grid-template-columns: repeat(auto-fit, minmax(6rem, 1fr)); }
main > dl dd { font-size: 1.3rem; } dd small { display: block; }
.note { border-left: 3px solid #c98a00; background: var(--panel); padding: .5rem .8rem; }
form { position: sticky; top: 0; display: flex; flex-wrap: wrap; gap: .5rem 1rem;
  align-items: center; padding: .6rem 0; background: inherit; } main { background: inherit; }
input, select { font: inherit; padding: .3rem .5rem; max-width: 100%; color: inherit;
  border: 1px solid var(--soft); border-radius: .5rem; background: var(--panel); }
article { display: grid; gap: .6rem 1.5rem; padding: 1rem 0; border-top: 1px solid var(--line);
  content-visibility: auto; contain-intrinsic-size: auto 20rem; }
article[hidden] { display: none; } article h2 { margin: 0 0 .4rem; }
article p { margin: 0 0 .6rem; } article img { border-radius: .4rem; margin-bottom: .4rem; }
@media (min-width: 48rem) {
  article:has(img) { grid-template-columns: minmax(0, min(480px, 40%)) minmax(0, 1fr); } }
"""
_SCRIPT = """
const form = document.forms[0], items = [...document.querySelectorAll("article")];
form.onsubmit = event => event.preventDefault();
form.order.onchange = () => {
  const [column, sign] = form.order.value.split(" ").map(Number);
  const score = item => sign ? sign * item.querySelectorAll("dd")[column].textContent : 0;
  const scores = new Map(items.map(item => [item, score(item)]));
  for (const item of [...items].sort((a, b) => scores.get(a) - scores.get(b)))
    form.parentNode.append(item);
};
form.words.oninput = () => {
  const words = form.words.value.toLowerCase();
  for (const item of items) item.hidden = ![...item.querySelectorAll("h2, p")].some(
    part => part.textContent.toLowerCase().includes(words));
  form.count.value = `${items.filter(item => !item.hidden).length} of ${items.length}`;
};
"""


def score_table(evaluation: Evaluation) -> str:
    systems = [s for s in (evaluation.result, evaluation.other, evaluation.constant) if s]
    p_values = evaluation.p_values()
    rows = [["", *(system.name for system in systems), "references", *["p"] * bool(p_values)]]
    for metric in evaluation.scores:
        scores = [with_interval(s.scores[metric], s.intervals[metric]) for s in systems]
        theirs = evaluation.reference_scores.get(metric)
        scores.append("" if theirs is None else f"{100 * theirs:.2f}")
        rows.append([_title(metric), *scores, *([f"{p_values[metric]:.3f}"] if p_values else [])])
    for name, label in _HEALTH_TITLES.items():
        figures = [*(system.health for system in systems), evaluation.reference_health]
        shown = [f"{each[name] * (1 if name == 'words' else 100):.1f}" for each in figures]
        rows.append([label, *shown, *[""] * bool(p_values)])
    legend = (
        f"{len(evaluation.items):,} items. Scores are x 100, with 95% intervals. "
        "From CHAIRs on they count invention, so lower is better."
    )
    if evaluation.reference_scores:
        legend += " The verifier favours parascribe's own models."
    if p_values:
        legend += " p is a two-sided paired bootstrap test of the first two columns."
    return f"{table(rows)}\n\n{legend}\n{evaluation.signature}"


def per_item_lines(evaluation: Evaluation) -> str:
    result = evaluation.result
    rows = (
        {"image_id": item.id, "paragraph": result.paragraphs[place]}
        | _scores_of(result, place)
        | {"invented": result.invented(place)}
        for place, item in enumerate(evaluation.items)
    )
    return "".join(json_text(row) + "\n" for row in rows)


def _scores_of(system: System, place: int) -> dict[str, float]:
    """Less the verifier's, if it did not see this item."""
    verified = system.statistics.statistics.get("false_sentences")
    skipped = VERIFIED if verified is not None and not verified[place, 1] else ()
    return {m: float(values[place]) for m, values in system.per_item.items() if m not in skipped}


def _title(metric: str) -> str:
    return _TITLES.get(metric) or title(metric)


def score_page(evaluation: Evaluation, finder: PictureFinder) -> str:
    from parascribe.data.thumbnails import embedded_thumbnail, page

    result, articles, lacking = evaluation.result, [], 0
    metrics = [metric for metric in _PAGE_METRICS if metric in result.scores]
    found = track(
        find_pictures(evaluation.items, evaluation.pictures, finder),
        "Pictures",
        len(evaluation.items),
    )
    for place, (item, paths) in enumerate(zip(evaluation.items, found, strict=True)):
        sources = list(filter(None, (embedded_thumbnail(path, PICTURE_PIXELS) for path in paths)))
        lacking += not sources
        pictures = "".join(f'<img src="{source}" alt="{escape(item.id)}">' for source in sources)
        articles.append(_article(evaluation, place, metrics, pictures and f"<div>{pictures}</div>"))
    notes = list(evaluation.notes)
    if lacking:
        notes.append(
            f"{lacking:,} of {len(articles):,} items have no picture that could be found and read; "
            "--images says where the pictures are"
        )
        log.warning("note: %s", notes[-1])
    totals = {}
    for metric in metrics:
        low, high = (100 * end for end in result.intervals[metric])
        totals[metric] = f"{100 * result.scores[metric]:.2f}<small>{low:.1f} to {high:.1f}</small>"
    orders = "".join(
        f'<option value="{column} {sign}">{_title(metric)}, {end} first</option>'
        for column, metric in enumerate(metrics)
        for sign, end in ((1, "lowest"), (-1, "highest"))
    )
    body = (
        f"{_figures(totals)}<p>{len(articles):,} items. Scores are x 100, with 95% intervals.</p>"
        + "".join(f'<p class="note">{escape(note)}</p>' for note in notes)
        + f'<form><label>Order <select name="order"><option value="">As given</option>{orders}'
        + '</select></label><label>Find <input name="words" type="search"></label>'
        + f'<output name="count"></output></form>\n{"".join(articles)}'
    )
    return page(f"Scores of {result.name}", body, _SCRIPT, _STYLE)


def _article(evaluation: Evaluation, place: int, metrics: list[str], pictures: str) -> str:
    item, result, other = evaluation.items[place], evaluation.result, evaluation.other
    texts = [("Result", [result.paragraphs[place]])]
    if invented := result.invented(place):
        texts.append(("Objects that it may have invented", [", ".join(invented)]))
    texts += [(other.name, [other.paragraphs[place]])] if other else []
    texts.append(("References" if len(item.texts) > 1 else "Reference", list(item.texts)))
    shown = "".join(
        f"<h3>{escape(name)}</h3>" + "".join(f"<p>{escape(text)}</p>" for text in paragraphs)
        for name, paragraphs in texts
    )
    own = _scores_of(result, place)
    scores = _figures({m: f"{100 * own[m]:.1f}" if m in own else "" for m in metrics})
    return f"<article>{pictures}<div><h2>{escape(item.id)}</h2>{shown}{scores}</div></article>\n"


def _figures(figures: dict[str, str]) -> str:
    pairs = (f"<div><dt>{_title(name)}</dt><dd>{text}</dd></div>" for name, text in figures.items())
    return f"<dl>{''.join(pairs)}</dl>"
