"""Bringing what earlier releases stored up to date, in memory. Their files are left as they are.

Each step takes one format to the next, and never changes once it is released.
"""

import re
import zlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor

Tensors = dict[str, "Tensor"]

# Model format 3 and checkpoint format 2 renamed these parts of a weight's name.
_RENAMED = {
    "verifier.lens": "adapter",
    "reader.phrases": "reader.windows",
    "phrases": "ngrams",
    "strangers": "ood_prompts",
    "habits": "discourse",
    "judge": "confidence_model",
    "heed": "gate",
    "chain": "sentence_rnn",
}
_OLD_NAME = re.compile(rf"\b({'|'.join(map(re.escape, _RENAMED))})\b")


def _renamed(tensors: Tensors) -> Tensors:
    return {_OLD_NAME.sub(lambda old: _RENAMED[old[0]], n): value for n, value in tensors.items()}


def model_settings(settings: dict[str, Any], version: int) -> dict[str, Any]:
    if version < 3:
        names = {"strangers": "ood_prompts", "has_judge": "has_confidence_model"}
        settings = {names.get(name, name): value for name, value in settings.items()}
    return settings


def model_weights(tensors: Tensors, version: int, recipe: str) -> tuple[dict[str, Any], Tensors]:
    """The settings that the weights turn out to need, and the weights."""
    changes: dict[str, Any] = {}
    if version < 2 and (words := tensors.get("verifier.is_content")) is not None:
        tensors |= {  # it had no such statistics, and these rule nothing out
            "habits.repeated": words.new_ones(2, len(words)),
            "habits.refers_back": words.new_zeros(len(words)).bool(),
            "habits.introduces": words.new_ones(4, len(words)).bool(),
        }
    if version < 3:
        tensors = _renamed(tensors)
        output = [value for name, value in tensors.items() if name.startswith("length.output.")]
        # The bundled model's length network was never trained, so it gave the median.
        if recipe == "bundled" and output and not any(value.any() for value in output):
            changes["usual_length"] = round(float(tensors["length.median"]))
            tensors = {n: value for n, value in tensors.items() if not n.startswith("length.")}
    return changes, tensors


def checkpoint(tensors: Tensors, version: int) -> Tensors:
    if version < 2:  # the retrieval adapter is no longer the verifier's, and is fitted afterwards
        tensors = _renamed({n: v for n, v in tensors.items() if not re.search(r"\blens\.", n)})
        if "now/critic.recurrent" in tensors:
            tensors = _with_torchs_gru(tensors)
    return tensors


def _with_torchs_gru(tensors: Tensors) -> Tensors:
    """The critic had both directions' weights in three tensors, and no recurrent bias."""

    def split(past: "Tensor", weight: "Tensor", bias: "Tensor", *score: "Tensor") -> list["Tensor"]:
        sides = zip(weight.chunk(2), past.mT.contiguous(), bias.chunk(2), strict=True)
        return [*(part for side in sides for part in (*side, 0 * side[2])), *score]

    old = ["recurrent", "input.weight", "input.bias", "score.weight", "score.bias"]
    parts = ["weight_ih", "weight_hh", "bias_ih", "bias_hh"]
    new = [f"gru.{part}_l0{side}" for side in ("", "_reverse") for part in parts] + old[3:]
    weights = split(*(tensors.pop(f"now/critic.{name}") for name in old))
    tensors |= {f"now/critic.{name}": value for name, value in zip(new, weights, strict=True)}
    if "critic/0/step" in tensors:  # RMSprop's memory, by the place of each weight
        for place, value in enumerate(
            split(*(tensors[f"critic/{n}/square_avg"] for n in range(5)))
        ):
            tensors[f"critic/{place}/square_avg"] = value
            tensors[f"critic/{place}/step"] = tensors["critic/0/step"].clone()
    return tensors


def data_source(settings: Any) -> Any:
    """Runs and recipe files up to release 0.2 may have the setting `compose`."""
    if not isinstance(settings, dict):
        return settings
    if settings.get("compose"):
        raise ValueError(
            "compose is gone; draft the texts with `parascribe describe FOLDER --sidecar txt`, "
            "and train on those in a new run"
        )
    return {name: value for name, value in settings.items() if name != "compose"}


def journal(
    heading: dict[str, Any], lines: list[list[Any]], results: bytes
) -> tuple[dict[str, Any], list[list[Any]], bytes]:
    """A journal of format 1 or 2 as format 3, and any ending of `results` that it cannot vouch for.

    Format 2 has [key, text] for the header and for each entry, and format 1 [key, end, CRC-32].
    Neither knows a picture's content, or more of the model than a hash with its options.
    """
    layout = {"Text": "text", "JsonLines": "jsonl", "Coco": "coco", "Csv": "csv"}[heading["layout"]]
    separator = {"text": "\n", "coco": ",\n"}.get(layout, "")
    header = {"coco": "[\n", "csv": "\ufeffimage,paragraph,alt_text,unsure\r\n"}.get(layout, "")
    entries: list[list[Any]] = []
    start, cut = 0, b""
    for key, *record in lines:
        if len(record) == 1:
            text, release = record[0], "0.2"
            start += len(text.encode("utf-8", "surrogateescape"))
        elif zlib.crc32(found := results[start : record[0]]) == record[1]:
            text, release, start = found.decode("utf-8", "surrogateescape"), "0.1", record[0]
        else:  # from here on the file is a person's, or torn
            is_torn = record[0] > len(results) and not b"\n]\n".startswith(found)
            cut = found if is_torn else b""
            break
        if key:
            text = text.removeprefix(separator * bool(entries))
            entries.append([text, "", key, "", "", f"parascribe {release}", 0, None])
    return {"layout": layout, "header": header, "is_old": True}, entries, cut


# Format 1 of an index has absolute paths, which format 2 allows, and hashes of whole files.
FILE_HASH = "file:"
INDEX_1_TO_2 = f"""
ALTER TABLE pictures RENAME COLUMN stamp TO version;
ALTER TABLE pictures ADD COLUMN author TEXT NOT NULL DEFAULT '';
UPDATE pictures SET content = '{FILE_HASH}' || content;
UPDATE about SET value = 2 WHERE name = 'format';
"""
