"""A t-SNE map of the sentence codes, as a picture and as a page."""

import json
import textwrap
from pathlib import Path

import numpy as np

from parascribe.core.errors import ParascribeError
from parascribe.core.files import write_text
from parascribe.core.plots import panels
from parascribe.data.thumbnails import embedded_thumbnail, page
from parascribe.experiments.codes import Codes, sentence_codes
from parascribe.experiments.study import Study
from parascribe.vision.space import unit

CLUSTERS = 14
_BODY = """<p>Each dot is a sentence. Point at one, or focus the map and use the arrow keys.</p>
<div style="display: flex; flex-wrap: wrap; gap: 1rem">
<svg viewBox="-2 -2 104 104" style="width: min(90vw, 80vh)" tabindex="0" aria-label="Map"></svg>
<div style="width: 18rem" aria-live="polite"><img alt=""><p id="sentence"></p></div></div>"""
_SCRIPT = """
const map = document.querySelector("svg");
let current = 0;
const dots = points.map(([x, y, colour], index) => {
  const dot = map.appendChild(document.createElementNS(map.namespaceURI, "circle"));
  for (const [name, value] of Object.entries({cx: x, cy: 100 - y, r: 0.5, fill: colour}))
    dot.setAttribute(name, value);
  dot.onpointerenter = () => show(index);
  return dot;
});
function show(index) {
  dots[current].setAttribute("r", 0.5);
  dots[current = (index + dots.length) % dots.length].setAttribute("r", 1.3);
  document.querySelector("#sentence").textContent = points[current][3];
  document.querySelector("img").src = pictures[points[current][4]];
}
map.onkeydown = event => show(current + ({ArrowRight: 1, ArrowLeft: -1}[event.key] ?? 0));
show(0);
"""


def draw_map(study: Study, output: Path) -> None:
    """Write map.png and map.html into the folder `output`."""
    from matplotlib import colormaps, colors
    from sklearn.cluster import KMeans
    from sklearn.manifold import TSNE

    codes = sentence_codes(study)
    if (count := len(codes.sentences)) < 5:
        raise ParascribeError("a map needs at least five sentences")
    tsne = TSNE(metric="cosine", perplexity=min(30, (count - 1) / 3), init="pca", random_state=0)
    points = tsne.fit_transform(codes.values)
    points = 100 * (points - points.min(0)) / np.ptp(points, axis=0).clip(1e-9)
    clusters = KMeans(min(CLUSTERS, len(set(codes.sentences))), random_state=0).fit_predict(points)
    palette = [colors.to_hex(colormaps["tab10"](cluster % 10)) for cluster in clusters]
    with panels(output / "map.png", 1, (10, 8)) as (axes,):
        axes.scatter(*points.T, c=palette, s=min(14, 20_000 / count), linewidths=0)
        for cluster in np.unique(clusters):
            members = np.flatnonzero(clusters == cluster)
            box = {"facecolor": "white", "alpha": 0.8, "edgecolor": palette[members[0]]}
            place, text = points[members].mean(0), _typical(codes, members)
            axes.text(*place, text, size=8, ha="center", bbox=box, parse_math=False)
        axes.set_title(f"t-SNE of {count:,} sentence codes, with a typical sentence of each area")
        axes.set_axis_off()
    x, y = points.astype(float).round(2).T.tolist()
    rows = list(zip(x, y, palette, codes.sentences, codes.owners, strict=True))
    data = json.dumps([rows, list(map(embedded_thumbnail, study.pictures))]).replace("<", "\\u003c")
    script = f"const [points, pictures] = {data};{_SCRIPT}"
    write_text(output / "map.html", page("Sentence map", _BODY, script))


def _typical(codes: Codes, members: np.ndarray) -> str:
    vectors = unit(codes.values[members])
    sentence = codes.sentences[members[(vectors @ vectors.mean(0)).argmax()]]
    return textwrap.fill(sentence, 26, max_lines=3, placeholder=" …")
