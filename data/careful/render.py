"""Draw training pictures whose descriptions are exact, and spoilt copies of photos.

python data/careful/render.py OUTPUT [PHOTO ...]

writes OUTPUT/rendered.tsv with its pictures, and a grey, dark, tiny or bordered copy of each photo.
"""

import io
import random
import sys
from pathlib import Path

import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

COLOURS = {
    "red": "#c62828",
    "blue": "#1f5fbf",
    "green": "#2e7d32",
    "orange": "#ef7c00",
    "purple": "#6a1b9a",
    "black": "#111111",
}
MEASURES = "Sales Rainfall Visitors Revenue Downloads Exports Attendance Costs Output Loans".split()
STEPS = {"year": range(2015, 2023), "month": "Jan Feb Mar Apr May Jun".split()}
NOTICES = """NO PARKING|Wet Paint|EXIT|Keep Off The Grass|Open Daily|STAFF ONLY|Quiet Please|
Road Closed|FOR RENT|Mind The Step|Fresh Bread|Ticket Office|DEEP WATER|Welcome Home""".split("|")
HEADINGS = """Annual Report|Meeting Notes|Terms of Service|Project Plan|Safety Rules|Reading List|
Field Survey|Course Outline|Lease Agreement|Press Release""".split("|")
SCREENS = "Settings|Sign in|My Account|Checkout|Inbox|New Order|Contact Us|Dashboard".split("|")
BUTTONS = "Save|Continue|Submit|Send|Next|Apply".split("|")
FILLER = "the of work will be made in each part and for our new year with all that is done".split()
Drawn = tuple[Image.Image, str]


def font(rng: random.Random, size: int, weight: str = "normal") -> ImageFont.FreeTypeFont:
    family = rng.choice(["DejaVu Sans", "DejaVu Serif", "STIXGeneral"])
    found = font_manager.findfont(font_manager.FontProperties(family=[family], weight=weight))
    return ImageFont.truetype(found, size)


def a(word: str) -> str:
    return f"an {word}" if word[0] in "aeiou" else f"a {word}"


def chart(rng: random.Random) -> Drawn:
    kind, step = rng.choice(["bar", "bar", "line", "line", "pie", "scatter"]), rng.choice([*STEPS])
    colour, title = rng.choice([*COLOURS]), f"{rng.choice(MEASURES)} by {step}"
    labels, noise = list(map(str, STEPS[step])), np.random.default_rng(rng.randrange(2**32))
    x = np.linspace(0, 1, 40 if kind == "scatter" else len(labels))
    trend, y = rng.choice(
        [
            ("rise{s} over time", x),
            ("fall{s} over time", 1 - x),
            ("rise{s} to a peak in the middle and fall{s} again", 1 - 2 * abs(x - 0.5)),
        ]
    )
    y = (y + 0.25 + noise.normal(0, 0.04, len(x))) * rng.choice([10, 80, 500])
    figure = Figure((rng.uniform(5, 7), rng.uniform(3.5, 4.5)), layout="tight")
    axes = figure.subplots()
    axes.set_title(title, fontsize=rng.randint(15, 22))
    across = f"{step.capitalize()}s run along the horizontal axis."
    if kind == "bar":
        axes.bar(labels, y, color=COLOURS[colour])
        text = f'A bar chart titled "{title}". {colour.capitalize()} bars {trend.format(s="")}.'
    elif kind == "line":
        axes.plot(labels, y, color=COLOURS[colour], linewidth=rng.randint(2, 4))
        text = (
            f'A line graph titled "{title}". {a(colour).capitalize()} line {trend.format(s="s")}.'
        )
    elif kind == "scatter":
        axes.scatter(x, y, color=COLOURS[colour])
        text, across = f'A scatter plot titled "{title}".', f"Its points are {colour} dots."
    else:
        others = [value for name, value in COLOURS.items() if name != colour]
        axes.pie([9, *noise.uniform(1, 4, 3)], labels=labels[:4], colors=[COLOURS[colour], *others])
        text = f'A pie chart titled "{title}".'
        across = f"It has several labelled slices, and the largest is {colour}."
    figure.savefig(png := io.BytesIO(), dpi=100)
    return Image.open(png), f"{text} {across}"


def sign(rng: random.Random) -> Drawn:
    words, colour = rng.choice(NOTICES).strip(), rng.choice([*COLOURS])
    image = Image.new("RGB", (640, rng.randint(300, 480)), rng.choice(["#ddd", "white", "#b9c4c9"]))
    draw, is_filled = ImageDraw.Draw(image), rng.random() < 0.6
    paper, ink = (COLOURS[colour], "white") if is_filled else ("white", COLOURS[colour])
    draw.rounded_rectangle((30, 40, 610, image.height - 40), rng.randint(0, 30), paper, ink, 8)
    face = font(rng, min(110, 760 // len(words)), "bold")
    draw.text((320, image.height / 2), words, ink, face, "mm")
    paper, ink = (colour, "white") if is_filled else ("white", colour)
    text = f'{a(paper).capitalize()} sign reads "{words}" in {ink} letters.'
    return image, f"{text} {a(ink).capitalize()} border runs around its edge."


def document(rng: random.Random) -> Drawn:
    heading, columns = rng.choice(HEADINGS).strip(), rng.choice([1, 1, 2])
    image = Image.new("RGB", (620, 850), rng.choice(["white", "#f7f3e8"]))
    draw, small = ImageDraw.Draw(image), font(rng, 11)
    draw.text((50, 50), heading, "black", font(rng, rng.randint(34, 46), "bold"))
    for column in range(columns):
        for top in range(130, 790, 16):
            line = " ".join(rng.choices(FILLER, k=19 // columns)) * (rng.random() > 0.12)
            draw.text((50 + 275 * column, top), line, "#222", small)
    body = "Two columns" if columns == 2 else "Paragraphs"
    return image, f'A printed page headed "{heading}". {body} of small black text fill the page.'


def screenshot(rng: random.Random) -> Drawn:
    title, button, colour = rng.choice(SCREENS), rng.choice(BUTTONS), rng.choice([*COLOURS])
    image, fields = Image.new("RGB", (760, 520), "#f4f5f7"), rng.randint(2, 3)
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, 760, 80), COLOURS[colour])
    draw.text((30, 40), title, "white", font(rng, 36, "bold"), "lm")
    for row, name in enumerate(rng.sample(["Name", "Email", "City", "Phone", "Note"], fields)):
        draw.text((120, 110 + 95 * row), name, "#444", font(rng, 14))
        draw.rectangle((120, 132 + 95 * row, 640, 175 + 95 * row), "white", "#999")
    draw.rounded_rectangle((120, 420, 320, 480), 8, COLOURS[colour])
    draw.text((220, 450), button, "white", font(rng, 28, "bold"), "mm")
    return image, (
        f'A screenshot of a form headed "{title}". {["Two", "Three"][fields - 2]} empty fields sit '
        f'below {a(colour)} bar. A button reads "{button}".'
    )


def nothing(rng: random.Random) -> Drawn:
    noise, kind = np.random.default_rng(rng.randrange(2**32)), rng.randrange(3)
    if kind == 0:
        shape = (side := rng.choice([64, 200, 500]), side, 3)[: rng.choice([2, 3])]
        static = Image.fromarray(noise.integers(0, 256, shape, np.uint8))
        return (
            static,
            f"Random {'coloured' if len(shape) == 3 else 'grey'} speckles fill the frame.",
        )
    first, second = rng.sample([*COLOURS], 2)
    if kind == 1:
        ramp = Image.linear_gradient("L").rotate(rng.choice([0, 90]))
        text = f"A smooth gradient from {first} to {second}."
        return ImageOps.colorize(ramp, COLOURS[first], COLOURS[second]), text
    blots = Image.fromarray(noise.integers(0, 256, (5, 5, 3), np.uint8)).resize((300, 300))
    return blots.filter(ImageFilter.GaussianBlur(20)), "Blurred patches of colour fill the frame."


def spoilt(photo: Image.Image, how: str, rng: random.Random) -> Image.Image:
    if how == "grey":
        return photo.convert("L")
    if how == "dark":
        return ImageEnhance.Brightness(photo).enhance(rng.uniform(0.15, 0.35))
    if how == "tiny":
        return ImageOps.contain(photo, (side := rng.randint(48, 96), side))
    return ImageOps.expand(photo, photo.width // rng.randint(5, 12), rng.choice(["white", "black"]))


def main(output: Path, photos: list[Path]) -> None:
    output.mkdir(parents=True, exist_ok=True)
    rng, rows = random.Random(0), ["image\tparagraph"]
    for draw, count in ((chart, 22), (sign, 6), (document, 6), (screenshot, 6), (nothing, 10)):
        for number in range(count):
            image, text = draw(rng)
            image.convert("RGB").save(output / (name := f"{draw.__name__}-{number}.png"))
            rows.append(f"{name}\t{text}")
    (output / "rendered.tsv").write_text("\n".join(rows) + "\n", "utf-8")
    for photo in photos:
        rng = random.Random(photo.name)
        how = rng.choice(["grey", "grey", "dark", "tiny", "bordered"])
        spoilt(Image.open(photo).convert("RGB"), how, rng).save(output / f"{how}-{photo.stem}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]), list(map(Path, sys.argv[2:])))
