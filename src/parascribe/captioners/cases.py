"""The pictures of a data set, as cases to describe."""

from collections.abc import Sequence
from pathlib import Path

from parascribe.captioners.base import Case
from parascribe.data.dataset import in_split
from parascribe.data.formats import Item
from parascribe.data.locate import PictureFinder
from parascribe.vision.imported import index_features


def dataset_cases(
    items: Sequence[Item],
    data: Path,
    split: str | None,
    images: Path | None,
    features: Path | None,
    errors: list[str],
) -> list[tuple[Item, Case]]:
    """Each item of the split with its case, given all the items of `data`. Those with a missing
    picture are named in `errors` instead."""
    finder = index_features(features) if features else PictureFinder(data, images)
    places = finder.find_all(name for item in items for name in item.pictures)
    cases = []
    for item in in_split(list(items), split, data):
        found = [places[name] for name in item.pictures if name in places]
        if found and len(found) == len(item.pictures):
            cases.append((item, Case(found, item.id)))
        else:
            errors.append(f"{data}: the picture of {item.id} was not found")
    return cases
