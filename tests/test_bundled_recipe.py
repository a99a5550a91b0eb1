"""What built the bundled model: the fits that need many pairs, and its recipe at toy size."""

import numpy as np
import torch
from toys import COLOURS, THINGS, paragraph_about, picture_of

import parascribe
from parascribe.data.text import count_words
from parascribe.models.retrieval_adapter import RetrievalAdapter
from parascribe.training.retrieval_adapter import fit_adapter
from parascribe.training.sources import Sample
from parascribe.training.text_to_regions import TextToRegions
from parascribe.vision.imported import FeatureFile
from parascribe.vision.space import unit


def pairs(count, width=16):
    """Texts (count, D) and their pictures (count, 2, D), a rotation and some noise apart."""
    random = np.random.default_rng(0)
    turn = np.linalg.qr(random.normal(size=(width, width)))[0]
    texts = unit(random.normal(size=(count, width)))
    pictures = unit((texts @ turn)[:, None] + 0.05 * random.normal(size=(count, 2, width)))
    return texts.astype(np.float32), pictures.astype(np.float32)


def test_pairs_teach_where_a_texts_picture_lies():
    (texts, pictures), random = pairs(350), np.random.default_rng(1)

    def likeness(known):
        fitted = TextToRegions.fit(list(texts[:known]), list(pictures[:known]), 2)
        made = np.stack([fitted.stand_in(text[None], random) for text in texts[300:]])
        return (made * pictures[300:]).sum(-1).mean()

    assert likeness(300) > 0.85 > 0.3 > likeness(10)


def test_the_adapter_helps_unseen_texts_to_find_their_pictures(tmp_path):
    texts, pictures = pairs(300)

    def stored(name, array):
        np.save(tmp_path / f"{name}.npy", array)
        return (FeatureFile(str(tmp_path / f"{name}.npy")),)

    def found_first():
        vectors = adapter(torch.from_numpy(pictures[250:]))[:, :-1].numpy()
        return ((texts[250:] @ vectors.T).argmax(1) == np.arange(50)).mean()

    adapter = RetrievalAdapter(16)
    before = found_first()
    samples = [
        Sample(
            str(n), ("",), stored(n, pictures[n]), "data", "train", stored(f"t{n}", texts[n, None])
        )
        for n in range(250)
    ]
    fit_adapter(adapter, samples)
    assert before < 0.2 and found_first() > 0.9
    assert torch.allclose(adapter.topics.norm(dim=1), torch.tensor(1.0))


def test_the_recipes_build_a_model_like_the_bundled_one(pictures, tiny, verifying, tmp_path):
    texts = tmp_path / "texts.txt"
    texts.write_text("".join(f"Nobody is in sight of the {thing}.\n" for thing in THINGS.values()))
    (long := tmp_path / "long.txt").write_text(paragraph_about("red", 1))
    settings = tiny | {name: verifying[name] for name in ("verifier.verdicts", "min_steps")}
    settings |= {"vision.revision": "", "data.val_share": 0.25, "noise": 0.2, "writer.epochs": 10}
    for name, path in {"subjects": texts, "paragraphs": long, "captions": pictures}.items():
        settings[f"extra.{name}.path"] = path
    first = parascribe.train(pictures, tmp_path / "first", "bundled", epochs=5, settings=settings)
    (varied := tmp_path / "varied").mkdir()
    for number in range(4):
        picture_of("red", 50 + number).save(varied / f"{number}.png")
        (varied / f"{number}.txt").write_text("The picture is red. It has a crimson glow.")
    settings |= {"extra.varied.path": varied, "extra.more.path": texts, "writer.epochs": 1}
    del settings["vision.revision"]
    run = parascribe.train(
        pictures, tmp_path / "run", "bundled-varied", start_from=first.folder, settings=settings
    )
    ours, bundled = parascribe.load(run.folder), parascribe.load("bundled")
    parent = parascribe.load(first.folder).captioner
    assert "crimson" in ours.captioner.tokenizer.ids.keys() - parent.tokenizer.ids.keys()
    assert ours.captioner.grounding.vectors[ours.captioner.tokenizer.ids["crimson"]].any()
    # What search and stored indexes rely on.
    assert np.array_equal(ours.captioner.space.centre, parent.space.centre)
    assert torch.equal(ours.captioner.adapter.topics, parent.adapter.topics)
    assert ours.captioner.state_dict().keys() == bundled.captioner.state_dict().keys()
    assert ours.captioner.settings.usual_length == count_words(long.read_text())
    for colour in COLOURS:
        first = ours.describe(picture_of(colour, 99)).sentences[0]
        assert first.text == f"The picture is {colour}." and first.confidence > 0.4
