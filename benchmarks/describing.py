"""The bundled model beside SmolVLM-256M and beside plain SigLIP.

Usage: describing.py FOLDER_OF_PHOTOS [MOST_FOR_THE_MEMORY_TEST]
"""

import sys
import tempfile
import time
from pathlib import Path

from common import PARASCRIBE, name_the_machine, report, run
from PIL import Image

PEER = "HuggingFaceTB/SmolVLM-256M-Instruct"
BUNDLED = ("--model", "bundled")


def rate(work, items: list) -> float:
    work(items[:2])
    started = time.perf_counter()
    work(items)
    return len(items) / (time.perf_counter() - started)


def peer(name: str = PEER, tokens: int = 90):
    """Plain transformers at its best: batched, unsplit, bf16 where that is native."""
    import torch
    from transformers import AutoModelForImageTextToText, AutoProcessor

    is_wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    dtype = torch.bfloat16 if is_wide and torch.cpu._is_avx512_bf16_supported() else torch.float32
    processor = AutoProcessor.from_pretrained(name, do_image_splitting=False)
    model = AutoModelForImageTextToText.from_pretrained(name, dtype=dtype)
    content = [{"type": "image"}, {"type": "text", "text": "Describe this image in a paragraph."}]
    prompt = processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True
    )

    def describe(paths):
        images = [[Image.open(path).convert("RGB")] for path in paths]
        inputs = processor(text=[prompt] * len(paths), images=images, return_tensors="pt").to(dtype)
        return model.generate(
            **inputs, max_new_tokens=tokens, min_new_tokens=tokens, do_sample=False
        )

    return describe


def plain_siglip():
    import torch
    from transformers import AutoImageProcessor, SiglipVisionModel

    name = "google/siglip-base-patch16-224"
    processor, model = (
        AutoImageProcessor.from_pretrained(name),
        SiglipVisionModel.from_pretrained(name),
    )

    @torch.inference_mode()
    def encode(paths):
        for start in range(0, len(paths), 8):
            model(
                **processor(
                    [Image.open(p).convert("RGB") for p in paths[start : start + 8]],
                    return_tensors="pt",
                )
            )

    return encode


def main(folder: str, most: str = "5000") -> None:
    photos = sorted(Path(folder).glob("*.jpg"))
    # Whole processes first: a child's peak memory starts from this process's size.
    report("--help", run(*PARASCRIBE, "--help", repeats=5).seconds, "s", at_most=0.3)
    ours = run(*PARASCRIBE, "describe", *BUNDLED, photos[0], repeats=3).seconds
    theirs = run(sys.executable, __file__, "--peer", photos[0], repeats=2).seconds
    report("one photo, whole process", ours, "s")
    report("  SmolVLM-256M's script", theirs, "s")
    report("  times as fast", theirs / ours, "x", at_least=2)
    for count in (int(most) // 10, int(most)):
        cost = run(*PARASCRIBE, "describe", *BUNDLED, *photos[:count], "--format", "jsonl")
        report(f"the command on {count:,} photos", count / cost.seconds, "a second")
        report("  peak memory", cost.megabytes, "MB", at_most=1500)

    import parascribe

    model = parascribe.load("bundled")
    small = rate(lambda paths: list(model.describe_many(paths)), photos[:160])
    with tempfile.TemporaryDirectory() as scratch:
        for photo in photos[:48]:
            grain = Image.effect_noise((4000, 3000), 12).convert("RGB")  # makes files of 3 to 4 MB
            large = Image.blend(Image.open(photo).convert("RGB").resize((4000, 3000)), grain, 0.3)
            large.save(Path(scratch, photo.name), quality=92)
        big = rate(lambda paths: list(model.describe_many(paths)), sorted(Path(scratch).iterdir()))
    slow, plain = rate(peer(), photos[:16]), rate(plain_siglip(), photos[:32])
    report("describe_many", small, "a second")
    report("  SmolVLM-256M", slow, "a second")
    report("  times as fast", small / slow, "x", at_least=18)
    report("  plain fp32 SigLIP, encoding only", plain, "a second")
    report(
        "  times as fast",
        small / plain,
        "x",
        at_least=1.3 if model.encoder.precision == "fp32" else 2.5,
    )
    report("  share of the rate on 12-megapixel JPEGs", 100 * big / small, "%", at_least=60)


if __name__ == "__main__":
    if sys.argv[1] == "--peer":
        peer()(sys.argv[2:])
    else:
        name_the_machine()
        main(*sys.argv[1:])
