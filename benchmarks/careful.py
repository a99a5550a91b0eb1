"""The default model beside stock SmolVLM-500M, on which it is built.

Usage: careful.py FOLDER_OF_PHOTOS [COUNT]
"""

import sys
from pathlib import Path

from common import PARASCRIBE, name_the_machine, report, run
from describing import peer

PEER = "HuggingFaceTB/SmolVLM-500M-Instruct"


def main(folder: str, count: str = "16") -> None:
    photos = sorted(Path(folder).glob("*.jpg"))[: int(count)]
    for some, least in ((photos[:1], 1.5), (photos, 2)):
        ours = run(*PARASCRIBE, "describe", *some)
        theirs = run(sys.executable, __file__, "--peer", *some)
        report(f"{len(some)} photos, whole process", ours.seconds, "s")
        report("  peak memory", ours.megabytes, "MB", at_most=2500)
        report("  SmolVLM-500M's script, 60 tokens", theirs.seconds, "s")
        report("  its peak memory", theirs.megabytes, "MB")
        report("  times as fast", theirs.seconds / ours.seconds, "x", at_least=least)


if __name__ == "__main__":
    if sys.argv[1] == "--peer":
        peer(PEER, 60)(sys.argv[2:])
    else:
        name_the_machine()
        main(*sys.argv[1:])
