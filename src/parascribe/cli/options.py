"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

ModelName = Annotated[
    str | None, Option("--model", help="careful, bundled, a folder, a hub name or a server's URL.")
]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:1 and so on.")]
Precision = Annotated[
    Literal["auto", "fp32", "bf16"],
    Option(help="The encoder's; auto is the fastest, which is int8 on x86."),
]
Images = Annotated[Path | None, Option(help="Where the pictures are, if not beside the data set.")]
Features = Annotated[
    Path | None, Option(help="Precomputed regions: a bottom-up TSV, or a folder of .npy or .npz.")
]
Split = Annotated[Literal["train", "val", "test"] | None, Option(help="One split of the data set.")]
Splits = Annotated[
    Path | None,
    Option(metavar="RUN", help="Split the data set as this folder of train or compare did."),
]
JoinCaptions = Annotated[
    bool, Option("--join-captions", help="Make one paragraph of each picture's captions.")
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
Exclude = Annotated[
    list[str] | None,
    Option(metavar="GLOB", help="Pass over files and folders with such a name or path."),
]
Prune = Annotated[
    bool, Option("--prune", help="Forget the missing pictures, as if no drive were unplugged.")
]
