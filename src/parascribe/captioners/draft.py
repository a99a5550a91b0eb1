"""One description in the making: what the pixels settle beforehand, and the last touches."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from parascribe.captioners.base import Case
from parascribe.core.description import Description, Sentence
from parascribe.data.english import HUES, keywords
from parascribe.generation.options import DecodingOptions
from parascribe.verification.people import SEXES, without_sexes
from parascribe.verification.quotes import unquoted_print, with_read_quotes
from parascribe.vision.appearance import Appearance
from parascribe.vision.extract import View
from parascribe.vision.ocr import TextReader


class Draft:
    def __init__(
        self, views: Sequence[View], options: DecodingOptions, reader: TextReader | None
    ) -> None:
        self.views, self.options, self.reads = views, options, reader is not None
        self.pictures = [view.picture for view in views if view.picture]
        looks = list(map(Appearance.of, self.pictures)) if options.cautious else []
        self.appearance = Appearance.of_all(looks)
        if self.appearance.is_grey:
            self.options = options.model_copy(update={"forbid": (*options.forbid, *sorted(HUES))})
        self.print = [b for one in self.pictures for b in reader.read(one)] if reader else []
        self.sentences: Sequence[Sentence] = ()
        self.unsure_sexes: Collection[str] = ()

    def description(self, case: Case, author: str) -> Description:
        sexes = SEXES if self.options.neutral else self.unsure_sexes
        sentences = without_sexes(self._with_print(self._checked()), sexes, self.options.opening)
        things = keywords(sentence.text for sentence in sentences if not sentence.doubtful)
        text = "\n".join(block.text for block in self.print)
        return Description(case.name, sentences, case.id, things, text, author)

    def _checked(self) -> list[Sentence]:
        options = self.options
        if statement := self.appearance.no_scene:
            may_abstain = options.min_confidence and not options.has_length
            return [] if may_abstain else [Sentence(statement)]
        if not self.reads:
            return list(self.sentences)
        checked = [with_read_quotes(s.text, self.print, options.opening) for s in self.sentences]
        return [replace(s, text=t) for s, t in zip(self.sentences, checked, strict=True) if t]

    def _with_print(self, sentences: list[Sentence]) -> list[Sentence]:
        """Prominent print that went unquoted gets a sentence, unless their number is fixed."""
        block = unquoted_print([sentence.text for sentence in sentences], self.print)
        if block is None or self.options.sentences or not sentences:
            return sentences
        words = block.text.strip(" ,.:;")
        if self.options.forbids(text := f'Text in the picture reads "{words}".'):
            return sentences
        confidence = None if sentences[0].confidence is None else round(block.score, 3)
        return [*sentences, Sentence(text, confidence)]
