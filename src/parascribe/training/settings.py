"""Everything that a recipe can set. docs/training.md explains each setting."""

from typing import Any, Literal, Self, get_args

from pydantic import Field, model_validator

from parascribe.core import migrations
from parascribe.generation.options import PARAPHRASE, DecodingOptions
from parascribe.metrics.names import METRICS
from parascribe.models.settings import NetworkSettings, Settings
from parascribe.vision.spec import DEFAULT_ENCODER

StageName = Literal["meg", "length", "detector", "writer", "verifier", "colours", "scst"]
STAGE_ORDER: tuple[StageName, ...] = get_args(StageName)
REWARD_TERMS = (*METRICS, "cut", "echo", "repeats", "verified")


class Source(Settings):
    """One data set, and how to read it."""

    path: str = ""
    images: str = ""
    features: str = ""  # precomputed, in place of pictures
    text_only: bool = False
    join_captions: bool = False
    resplit: bool = False
    split_seed: int = Field(default=0, ge=0)
    val_share: float = Field(default=0.1, ge=0, lt=1)
    test_share: float = Field(default=0.0, ge=0, lt=1)
    style: str = "main"  # only the main style is ever written
    trusted: bool = True  # false for model-labelled text, which should not teach the verifier
    adds_words: bool = True  # to the vocabulary
    share: float = Field(default=1.0, ge=0, le=100)  # how much of it an epoch sees

    _migrate = model_validator(mode="before")(migrations.data_source)


class TextSettings(Settings):
    vocabulary_size: int = Field(default=4000, gt=0)
    min_count: int = Field(default=2, gt=0)
    max_sentences: int = Field(default=12, gt=0)
    max_sentence_tokens: int = Field(default=50, gt=0)
    glove: str = ""


class VisionSettings(Settings):
    encoder: str = DEFAULT_ENCODER
    revision: str = ""
    side: int = Field(default=0, ge=0, le=2048)  # of the pixels that it sees; 0 is its own
    grid: int = Field(default=3, ge=0, le=14)
    centre: bool = True


class Stage(Settings):
    epochs: int = Field(default=10, ge=0)
    batch_size: int = Field(default=32, gt=0)
    optimizer: Literal["adam", "rmsprop"] = "adam"
    learning_rate: float = Field(default=1e-3, gt=0)
    decay: float = Field(default=1.0, gt=0, le=1)  # the rate is multiplied by this after each epoch
    weight_decay: float = Field(default=0.0, ge=0)
    gradient_norm: float = Field(default=5.0, gt=0)
    noise: float = Field(default=0.0, ge=0)  # length of a random vector added to the unit regions
    # An epoch repeats a small data set until it has this many.
    min_steps: int = Field(default=0, ge=0)
    sources: tuple[str, ...] = ()  # the data sets that it learns from, if not all
    select: str = "loss"
    # Stop after this many epochs without a better validation figure; 0: never.
    patience: int = Field(default=3, ge=0)

    @model_validator(mode="after")
    def _known_criterion(self) -> Self:
        if self.select not in (criteria := ("last", "loss", *self.other_criteria())):
            raise ValueError(f"select must be one of {', '.join(criteria)}")
        return self

    @classmethod
    def other_criteria(cls) -> tuple[str, ...]:
        return ()


class MegStage(Stage):
    # The weight of finding a paragraph's picture by its codes.
    match: float = Field(default=0.0, ge=0)


class LengthStage(Stage):
    unit: Literal["words", "sentences"] = "words"
    hidden: int = Field(default=128, gt=0)


class DecodedStage(Stage):
    """A stage whose result can be scored by the paragraphs that it writes."""

    @classmethod
    def other_criteria(cls) -> tuple[str, ...]:
        return (*METRICS, "reward")


class WriterStage(DecodedStage):
    copy_decoder: bool = False  # start from MEG's decoder
    freeze_decoder: bool = False
    # Cross-entropy's weight; the rest is on MEG's codes.
    alpha: float = Field(default=1.0, ge=0, le=1)
    match: float = Field(default=0.0, ge=0)  # as for MEG; it needs alpha below 1
    corrections: bool = False  # the main data set has the draft that each text corrects
    unlikelihood: float = Field(default=1.5, ge=0)  # the weight of unlearning those mistakes
    twin_l2: float = Field(default=0.0, ge=0)
    twin_adversarial: float = Field(default=0.0, ge=0)
    critic_rate: float = Field(default=2e-4, gt=0)
    critic_steps: int = Field(default=5, gt=0)
    critic_clip: float = Field(default=0.01, gt=0)
    critic_width: int = Field(default=32, gt=0)

    @property
    def uses_meg(self) -> bool:
        return self.copy_decoder or self.alpha < 1


class VerifierStage(Stage):
    strangers: tuple[str, ...] = ()  # kinds of picture to be unsure of, described in words
    # Sets of words that exclude each other, each separated by spaces; the colours come first.
    alternatives: tuple[str, ...] = ()
    verdicts: str = ""  # a table of true and false sentences, from which confidence is learnt
    lens_from: tuple[str, ...] = ()  # the data sets that search learns from, if not all
    # How far, in cosine, beyond the oddest held-out pictures the model is still willing to write.
    leeway: float = Field(default=0.08, ge=0)
    paraphrase: tuple[float, float] = PARAPHRASE

    @property
    def colours(self) -> list[str]:
        return "".join(self.alternatives[:1]).lower().split()


class ScstStage(DecodedStage):
    baseline: Literal["greedy", "mean"] = "greedy"
    samples: int = Field(default=1, gt=0)
    temperature: float = Field(default=1.0, gt=0)
    sampling_penalty: float = Field(default=0.0, ge=0)  # the trigram penalty's beta in the rollouts
    reward: dict[str, float] = {"Bleu_4": 1.0, "METEOR": 0.8, "CIDEr": 0.01, "cut": -0.5}

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if set(self.reward) - set(REWARD_TERMS) or not any(self.reward.values()):
            raise ValueError(f"reward needs weights for some of {', '.join(REWARD_TERMS)}")
        if self.baseline == "mean" and self.samples < 2:
            raise ValueError("the mean baseline needs at least 2 samples")
        return self


class Recipe(Settings):
    name: str
    size: Literal["cpu", "paper"] = "cpu"
    seed: int = Field(default=0, ge=0)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    checkpoint_seconds: float = Field(default=60, ge=0)
    half_weights: bool = False  # store the finished model in 16 bits
    start_from: str = ""  # a model to fine-tune
    # The data are more of that model's kind: its centre, sentence reader and search adapter stay.
    same_domain: bool = False
    stages: tuple[StageName, ...] = ("length", "writer")

    data: Source = Source()
    extra: dict[str, Source] = {}
    text: TextSettings = TextSettings()
    vision: VisionSettings = VisionSettings()
    network: NetworkSettings = NetworkSettings()
    decoding: DecodingOptions = DecodingOptions()

    meg: MegStage = MegStage()
    length: LengthStage = LengthStage()
    detector: Stage = Stage(
        batch_size=64, learning_rate=6e-3, decay=0.8, weight_decay=0.3, noise=0.4, min_steps=20
    )
    writer: WriterStage = WriterStage()
    verifier: VerifierStage = VerifierStage()
    colours: Stage = Stage(epochs=5, learning_rate=6e-3, decay=0.55, weight_decay=0.3, min_steps=20)
    scst: ScstStage = ScstStage()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        writer = self.writer
        if "writer" not in self.stages:
            raise ValueError("stages must include writer")
        if writer.uses_meg and "meg" not in self.stages:
            raise ValueError("writer.copy_decoder and writer.alpha below 1 need the meg stage")
        if self.network.kind != "pag" and (writer.copy_decoder or writer.freeze_decoder):
            raise ValueError("writer.copy_decoder and writer.freeze_decoder are for PaG only")
        if "meg" in self.stages and self.network.kind not in ("pag", "pretrained"):
            raise ValueError("the meg stage is for PaG or a pretrained decoder only")
        if self.is_pretrained:
            self._fits_a_pretrained_decoder()
        elif self.scst.reward.get("verified"):
            raise ValueError("the verified reward is for a pretrained decoder only")
        if "verifier" in self.stages and not self.data.trusted:
            raise ValueError("the verifier needs the main data set to be trusted")
        if self.verifier.verdicts and "verifier" not in self.stages:
            raise ValueError("verifier.verdicts needs the verifier stage")
        if "colours" in self.stages and not (
            self.network.grounded and self.verifier.verdicts and self.verifier.colours
        ):
            raise ValueError(
                "the colours stage needs network.grounded, verifier.verdicts and, first among "
                "verifier.alternatives, the colours"
            )
        named = {name for stage in STAGE_ORDER for name in getattr(self, stage).sources}
        if unknown := {*named, *self.verifier.lens_from} - set(self.sources):
            raise ValueError(f"there is no data set called {min(unknown)}")
        if "detector" in self.stages:
            raise ValueError("the detector stage comes with network.grounded; do not list it")
        return self

    def _fits_a_pretrained_decoder(self) -> None:
        writer, sources = self.writer, self.sources.values()
        if "length" in self.stages or self.text.glove or writer.twin_l2 or writer.twin_adversarial:
            raise ValueError("a pretrained decoder takes no length stage, word vectors or twin")
        if self.vision.centre or any(s.features or s.text_only for s in sources):
            raise ValueError("a pretrained decoder needs pictures, and vision.centre = false")
        if "meg" in self.stages and (writer.alpha == 1 or writer.corrections):
            raise ValueError(
                "with MEG, a pretrained decoder needs alpha below 1 and no corrections"
            )
        if self.meg.match or writer.match:
            raise ValueError("match is for PaG only")
        if len(self.styles) > 1:
            raise ValueError("a pretrained decoder writes one style")
        if "verifier" in self.stages and not writer.corrections:
            raise ValueError("a pretrained decoder's verifier needs writer.corrections")
        if (
            "scst" in self.stages
            and self.scst.reward.get("verified")
            and "verifier" not in self.stages
        ):
            raise ValueError("the verified reward needs the verifier stage")

    def flat(self) -> dict[str, Any]:
        """Every setting, by the name that `--set` takes."""
        return _flat(self.model_dump(mode="json", exclude={"name"}), "")

    @property
    def is_pretrained(self) -> bool:
        return self.network.kind == "pretrained"

    @property
    def stages_in_order(self) -> list[StageName]:
        chosen = {*self.stages, *["detector"] * self.network.grounded}
        # See training/token_verification.py for why that verifier comes first.
        order = dict.fromkeys(("verifier", *STAGE_ORDER)) if self.is_pretrained else STAGE_ORDER
        return [name for name in order if name in chosen]

    @property
    def sources(self) -> dict[str, Source]:
        return {"data": self.data, **self.extra}

    @property
    def styles(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(source.style for source in self.sources.values()))


def _flat(values: dict[str, Any], prefix: str) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat
