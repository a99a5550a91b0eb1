"""`alt --check` on made-up sites of 1,000 pages, as a whole process, in CPU time."""

import resource
import subprocess
import tempfile
from pathlib import Path

from common import PARASCRIBE, name_the_machine, report

PAGES, PICTURES, REPEATS = 1000, 4, 3
WORDS = "The harbour wall was rebuilt in stone after the storm, and boats still shelter there. " * 3


def html(alt: str) -> str:
    menu = "".join(f'<li><a href="/part/{n}.html">Part {n}</a></li>\n' for n in range(40))
    text = f"<p>{WORDS}<em>See</em> <a href='/map.html'>the map</a>.</p>\n" * 10
    attribute = f' alt="{alt}"' if alt else ""
    body = "".join(f'{text}<img src="/img/{n}.jpg"{attribute}>\n' for n in range(PICTURES))
    return f"<!doctype html><title>Harbour</title><nav><ul>{menu}</ul></nav><main>{body}</main>"


def markdown(alt: str) -> str:
    text = f"{WORDS}*See* [the map](/map.md).\n\n" * 5 + "```sh\nmake site\n```\n\n"
    return "".join(f"## Part {n}\n\n{text}![{alt}](/img/{n}.jpg)\n\n" for n in range(PICTURES))


def seconds(folder: str, expected: int) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([*PARASCRIBE, "alt", "--check", folder], capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert (done.returncode, len(done.stdout.splitlines())) == (bool(expected), expected), done
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    name_the_machine()
    for suffix, page in ((".html", html), (".md", markdown)):
        for failing in (0, PAGES // 10, PAGES):
            with tempfile.TemporaryDirectory() as folder:
                for number in range(PAGES):
                    path = Path(folder, str(number % 20), f"{number}{suffix}")
                    path.parent.mkdir(exist_ok=True)
                    path.write_text(page("" if number < failing else "Boats behind a stone wall"))
                best = min(seconds(folder, failing * PICTURES) for _ in range(REPEATS))
                name = f"{PAGES:,} {suffix} pages of {path.stat().st_size // 1000} kB"
            report(f"{name}, {failing:,} of them failing", best, "s", at_most=1)


if __name__ == "__main__":
    main()
