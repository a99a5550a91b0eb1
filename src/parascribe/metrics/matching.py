"""Pairing a file of results with its references, however each spells its ids."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from parascribe.core.errors import ParascribeError, some_of
from parascribe.data.dataset import read_rows
from parascribe.data.formats import Item
from parascribe.data.locate import Names

Results = str | Path | Mapping[str, str] | Mapping[int, str]


@dataclass(frozen=True)
class Matched:
    name: str
    texts: dict[int, str]  # by the reference's index
    pictures: dict[int, str]  # the result's own path to the picture, if it has one
    extra: list[str]
    doubled: list[str]

    def check(self, references: Sequence[Item], wanted: Sequence[int], subset: bool) -> list[str]:
        """Refuse a mismatch, or if a `subset` is allowed, return what it leaves out."""
        chosen = set(wanted)
        outside = [references[index].id for index in self.texts if index not in chosen]
        faults = {
            "references without a result": [
                references[i].id for i in wanted if i not in self.texts
            ],
            "results without a reference": self.extra + outside,
            "ids with several results": self.doubled,
        }
        notes = [
            f"{fault}: {len(ids):,} ({some_of(ids, 3)})" for fault, ids in faults.items() if ids
        ]
        hopeless = self.doubled or not chosen & set(self.texts)
        if notes and (hopeless or not subset):
            advice = "" if hopeless else "; add --subset to score only those that match"
            raise ParascribeError(f"{self.name}: {'; '.join(notes)}{advice}")
        return [f"{self.name}: {note}" for note in notes]


def match(results: Results, references: Sequence[Item]) -> Matched:
    if isinstance(results, Mapping):
        name, rows = "results", [Item(str(key), (text,)) for key, text in results.items()]
    else:
        name, rows = str(results), read_rows(Path(results))
    by_id = {item.id: index for index, item in enumerate(references)}
    names: Names[int] | None = None
    matched = Matched(name, {}, {}, [], [])
    for row in rows:
        index = by_id.get(row.id)
        if index is None:
            names = names or Names(
                (alias, index)
                for index, item in enumerate(references)
                for alias in (item.id, *item.pictures)
            )
            found = (names.find(alias) for alias in (*row.pictures[:1], row.id))
            index = next((place for place in found if place is not None), None)
        if index is None:
            matched.extra.append(row.id)
        elif index in matched.texts or len(row.texts) > 1:
            matched.doubled.append(row.id)
        else:
            matched.texts[index] = row.texts[0]
            matched.pictures.update({index: row.pictures[0]} if row.pictures else {})
    return matched
