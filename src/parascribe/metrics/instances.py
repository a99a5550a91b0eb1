"""COCO's instance files, which say what each picture holds."""

from collections.abc import Sequence
from pathlib import Path

from parascribe.core.errors import ParascribeError
from parascribe.core.files import read_json
from parascribe.data.formats import Item, plain_id
from parascribe.data.locate import Names
from parascribe.metrics.chair import OBJECT_OF


def annotated_objects(files: Sequence[Path], items: Sequence[Item]) -> list[set[str] | None]:
    """The COCO objects in each item's pictures, or None for an item that no file lists."""
    objects: dict[str, set[str]] = {}
    aliases: list[tuple[str, str]] = []
    for file in files:
        aliases += _read(file, objects)
    names = Names([*aliases, *((image, image) for image in objects)])
    found = (
        [image for name in (*item.pictures, item.id) if (image := names.find(name))]
        for item in items
    )
    return [set().union(*map(objects.__getitem__, images)) if images else None for images in found]


def _read(file: Path, objects: dict[str, set[str]]) -> list[tuple[str, str]]:
    """Add to `objects` by image id. Returns the images' file names, each with its id."""
    content = read_json(file)
    try:
        names = {plain_id(kind["id"]): kind["name"].lower() for kind in content["categories"]}
        images = [(row.get("file_name"), plain_id(row["id"])) for row in content.get("images", [])]
        for _, image in images:
            objects.setdefault(image, set())
        for row in content["annotations"]:
            name = names[plain_id(row["category_id"])]
            objects.setdefault(plain_id(row["image_id"]), set()).update({name} & OBJECT_OF.keys())
    except (KeyError, TypeError, AttributeError) as error:
        raise ParascribeError(
            f"{file}: not a COCO instance file, which lists categories, and annotations "
            "that each have an image_id and one of their ids as category_id"
        ) from error
    if not OBJECT_OF.keys() & names.values():
        raise ParascribeError(f"{file}: none of its categories is among COCO's 80 objects")
    return [(str(name), image) for name, image in images if name]
