"""The same results on a GPU."""

import numpy as np
import pytest
import torch
from toys import COLOURS, EXAMPLES, TINY, picture_of

import parascribe
from parascribe.captioners.folders import BUNDLED
from parascribe.captioners.storage import load_captioner
from parascribe.training.recipes import recipe_names

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
ON_CUDA = {"device": "cuda", "precision": "auto"}
PAPERS = [name for name in recipe_names() if name.startswith(("pag", "paracnn"))]


@pytest.mark.parametrize("recipe", PAPERS)
def test_every_recipe_learns_resumes_and_writes_as_a_cpu_does(features, tmp_path, recipe):
    data, folder = features / "paragraphs_v1.json", features / "features"
    # METEOR is left out of the reward, since nothing about it depends on the device.
    settings = TINY | ON_CUDA | {"select": "last", "scst.reward": {"METEOR": 0}}
    for epochs in (2, 4):
        run = parascribe.train(
            data, tmp_path, recipe, features=folder, epochs=epochs, settings=settings
        )
    history = run.stages["writer"].history
    assert history[-1]["val_loss"] < history[0]["val_loss"]
    for method in ("greedy", "beam", "sample"):
        cpu, cuda = (
            parascribe.load(tmp_path, device).describe(folder / "0.npy", method=method)
            for device in ("cpu", "cuda")
        )
        assert cpu == cuda


def test_a_verified_model_is_trained_and_searched(pictures, tiny, verifying, tmp_path):
    settings = tiny | verifying | ON_CUDA
    model = parascribe.train(pictures, tmp_path / "run", epochs=5, settings=settings).folder
    describer = parascribe.load(model, "cuda")
    for colour in COLOURS:
        sentences = describer.describe(picture_of(colour, 1), sentences=9).sentences
        assert sentences[0].text == f"The picture is {colour}."
    parascribe.index(pictures, tmp_path / "index", model, device="cuda")
    with parascribe.Index(tmp_path / "index", device="cuda") as index:
        assert "red" in index.search_by_picture(picture_of("red", 99))[0].image
        assert "red" in index.search("A red barn.", method="text")[0].image
        assert len(index.search("red")) == len(index.search("red", method="encoding")) == 10


def test_the_bundled_writer_agrees_with_a_cpu():
    cpu, cuda = load_captioner(BUNDLED), load_captioner(BUNDLED).cuda()
    kinds = cpu.verifier.prototypes[:32].numpy()
    inputs = [cpu.space.of_centred(np.tile(kind, (10, 1))) for kind in kinds]
    ours, theirs = (w.write(inputs, w.settings.decoding) for w in (cpu, cuda))
    same = [[s.text for s in a] == [s.text for s in b] for a, b in zip(ours, theirs, strict=True)]
    assert all(ours) and np.mean(same) > 0.9


def test_careful_sees_on_a_gpu_what_it_sees_on_a_cpu():
    model = parascribe.load(device="cuda")
    cat, coffee = model.describe_many([EXAMPLES / "cat.jpg", EXAMPLES / "coffee.jpg"])
    assert "cat" in cat.alt_text and "cup" in coffee.paragraph
    assert model.captioner.network.base.embedding.is_cuda
