"""The pictures of a data set, as cases to describe."""

from pathlib import Path

from parascribe.data.dataset import read_dataset
from parascribe.data.formats import Item
from parascribe.data.locate import PictureFinder
from parascribe.description import Failure
from parascribe.model import Case
from parascribe.vision.imported import index_features


def dataset_cases(
    data: Path, split: str | None = None, images: Path | None = None, features: Path | None = None
) -> list[tuple[Item, Case | Failure]]:
    """Each item with its case, or with a failure if one of its pictures is missing."""
    finder = index_features(features) if features else PictureFinder(data, images)
    cases: list[tuple[Item, Case | Failure]] = []
    for item in read_dataset(data, split):
        found = [place for name in item.pictures if (place := finder.find(name))]
        if found and len(found) == len(item.pictures):
            cases.append((item, Case(found, item.id)))
        else:
            cases.append(
                (item, Failure(item.id, f"{data}: the picture of {item.id} was not found"))
            )
    return cases
