"""Reading a picture's large print with RapidOCR, whose models come inside its package."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps

DETECTION_SIDE = 512
LEAST_HEIGHT = 0.028  # of a line, as a share of the picture's longer side
MOST_LINES = 12  # the tallest are read, so a page of text costs no more than a poster
LEAST_SCORE = 0.85


@dataclass(frozen=True)
class TextBlock:
    """Neighbouring lines of about one size, such as a sign's or a heading's."""

    text: str
    height: float  # of its lines, as a share of the picture's longer side
    score: float  # of its least certain line
    box: tuple[float, float, float, float]  # left, top, right and bottom, in the same unit

    def is_continued_by(self, line: "TextBlock") -> bool:
        (left, top, right, bottom), other = self.box, line.box
        small, large = sorted([self.height, line.height])
        across = max(left, other[0]) - min(right, other[2])  # a gap, or less than 0 an overlap
        down = max(top, other[1]) - min(bottom, other[3])
        is_below, is_beside = (
            across < 0 and down < 0.6 * small,
            down < -small / 2 and across < small,
        )
        return large < 1.4 * small and (is_below or is_beside)

    def joined(self, line: "TextBlock") -> "TextBlock":
        starts_before = line.box[2] < self.box[0] + line.height and line.box[1] < self.box[3]
        text = f"{line.text} {self.text}" if starts_before else f"{self.text} {line.text}"
        (left, top), (right, bottom) = (
            map(min, self.box[:2], line.box[:2]),
            map(max, self.box[2:], line.box[2:]),
        )
        height, score = max(self.height, line.height), min(self.score, line.score)
        return TextBlock(text, height, score, (left, top, right, bottom))


class TextReader:
    @cached_property
    def _engine(self) -> Any:
        from rapidocr import RapidOCR

        return RapidOCR(
            params={
                "Global.log_level": "critical",
                "Global.use_vertical_padding": False,
                "Det.limit_type": "max",
                "EngineConfig.onnxruntime.intra_op_num_threads": torch.get_num_threads(),
            }
        )

    def read(self, picture: Image.Image) -> list[TextBlock]:
        """The blocks of large print, from the top down."""
        blocks: list[TextBlock] = []
        for line in sorted(self._lines(picture), key=lambda line: line.box[1] + line.box[3]):
            for place, block in enumerate(blocks):
                if block.is_continued_by(line):
                    blocks[place] = block.joined(line)
                    break
            else:
                blocks.append(line)
        return blocks

    def _lines(self, picture: Image.Image) -> list[TextBlock]:
        from rapidocr.utils.process_img import get_rotate_crop_image

        longest = max(picture.size)
        if min(picture.size) * DETECTION_SIDE < 8 * longest:  # too thin to hold a line
            return []
        small = ImageOps.contain(picture, (DETECTION_SIDE, DETECTION_SIDE))
        small = small.crop((0, 0, max(small.width, 32), max(small.height, 32)))
        found = self._engine(small, use_det=True, use_cls=False, use_rec=False).boxes
        boxes = [] if found is None else list(np.asarray(found, np.float32) / DETECTION_SIDE)
        pixels, lines = np.asarray(picture)[..., ::-1], []
        for box in sorted(boxes, key=_height, reverse=True)[:MOST_LINES]:
            if _height(box) < LEAST_HEIGHT:
                break
            crop = get_rotate_crop_image(pixels, box * longest)
            read = self._engine(crop, use_det=False, use_cls=False, use_rec=True)
            text = " ".join("".join(read.txts or ()).split())
            if any(map(str.isalnum, text)) and read.scores[0] >= LEAST_SCORE:
                left, top, right, bottom = np.concatenate([box.min(0), box.max(0)]).tolist()
                lines.append(
                    TextBlock(text, _height(box), read.scores[0], (left, top, right, bottom))
                )
        return lines


def _height(box: np.ndarray) -> float:
    return float(min(np.linalg.norm(box[0] - box[1]), np.linalg.norm(box[0] - box[3])))
