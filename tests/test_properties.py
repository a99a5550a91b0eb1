"""What holds for any input: readers answer or refuse in one line, and in linear time."""

import base64
import csv
import io
import json
import time
import timeit
import unicodedata
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from parascribe import Description, ParascribeError, Scorer, Sentence
from parascribe.collection.fields import Desired, carry_over, fill, read_fields
from parascribe.collection.sidecars import Sidecar
from parascribe.collection.texts import Words
from parascribe.collection.xmp import EMPTY, NAMESPACES, RDF, Packet
from parascribe.data.dataset import read_dataset
from parascribe.data.formats import Item
from parascribe.data.glove import read_word_vectors
from parascribe.data.locate import Names
from parascribe.data.text import detokenize, is_word, split_sentences, tokenize
from parascribe.metrics import ptb
from parascribe.metrics.health import health
from parascribe.metrics.matching import match
from parascribe.metrics.meteor.normalise import normalise
from parascribe.training.recipes import load_recipe, parse_assignments
from parascribe.vision.imported import FeatureFile, index_features


def made_of(*pieces, most=16):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


def damaged(content):
    """`content` with a few short runs of bytes replaced."""

    def apply(edits):
        edited = bytearray(content)
        for place, length, replacement in edits:
            edited[place : place + length] = replacement
        return bytes(edited)

    junk = st.binary(max_size=2) | made_of(*"0-9(',\t\n", most=2).map(str.encode)
    edit = st.tuples(st.integers(0, len(content)), st.integers(0, 2), junk)
    return st.lists(edit, min_size=1, max_size=3).map(apply)


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    folder = tmp_path_factory.mktemp("properties")

    def write(name, content):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return write


@contextmanager
def done_or_refused(naming=""):
    try:
        yield
    except ParascribeError as error:
        assert naming in str(error) and "\n" not in str(error)


WORDS = ("a", "The", "dog", "Dr", "e.g", "no", "3", "1/2", "'s", "n't", "é", "e\u0301", "猫", "है")
PROSE = made_of(*WORDS, *"    \n.,!?-/&:()\"'’…。$%", most=30) | st.text(max_size=30)


@given(PROSE)
def test_tokens_keep_every_letter_and_hold_no_space(text):
    tokens = tokenize(text)
    assert all(token.split() == [token] for token in tokens)
    letters = filter(str.isalpha, unicodedata.normalize("NFC", text))
    assert list(filter(str.isalpha, "".join(tokens))) == list(letters)


@given(PROSE)
def test_a_finished_sentence_keeps_its_words_and_pairs_its_brackets(text):
    tokens = tokenize(text)
    sentence = detokenize(tokens)
    assert sentence.count("(") == sentence.count(")")
    assert all(word[1:] in sentence for word in filter(is_word, tokens))  # less any new capital


@given(PROSE, st.sampled_from(["  ", "\t", "\r\n", "\xa0"]))
def test_ptb_tokens_are_lower_case_whatever_the_spacing(text, space):
    tokens = ptb.tokenize(text)
    assert tokens == tokens.lower() == ptb.tokenize(space + text.replace(" ", space) + space)
    assert all(word.split() == [word] for word in normalise(tokens))


@given(st.lists(PROSE, min_size=1, max_size=3))
def test_health_figures_are_shares(paragraphs):
    assert all(0 <= value <= 1 for name, value in health(paragraphs).items() if name != "words")


@given(st.lists(st.tuples(PROSE, st.lists(PROSE, min_size=1, max_size=2)), min_size=1, max_size=3))
def test_scores_ignore_the_order_of_items_and_references(items):
    def scores(step):
        scorer = Scorer([references[::step] for _, references in items[::step]])
        return scorer.score([candidate for candidate, _ in items[::step]]).per_item()

    forwards, backwards = scores(1), scores(-1)
    for metric, values in forwards.items():
        assert values.tolist() == pytest.approx(backwards[metric][::-1].tolist())


CAPTIONS = st.lists(
    made_of("dog", "é", "猫", "text", "image", *" ,;|\t\n\"'\\#{[\u2028\x85", most=8).map(
        "A{}.".format
    ),
    min_size=1,
    max_size=3,
)
HEADERS = st.sampled_from([("image", "caption"), ("File Name", "Text"), ("imagePath", "REPORT")])


def as_saved(text, draw):
    ending = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    text = text.removesuffix("\n") + draw(st.sampled_from(["", "\n", "\n\n"]))
    return draw(st.sampled_from(["", "\ufeff"])) + text.replace("\n", ending)


def assert_reads_back(path, texts):
    expected = [((f"{n}.jpg",), (text,)) for n, text in enumerate(texts)]
    assert [(item.pictures, item.texts) for item in read_dataset(path)] == expected


@given(CAPTIONS, HEADERS, st.data())
def test_a_table_reads_the_same_however_it_is_saved(write, texts, header, data):
    rows = [header, *((f"{n}.jpg", text) for n, text in enumerate(texts))]
    step, unnamed = data.draw(st.sampled_from([1, -1])), data.draw(st.sampled_from([(), ("",)]))
    title = data.draw(st.sampled_from([[], [["My photos"], []], [["Captions"]]]))
    table = io.StringIO()
    csv.writer(
        table,
        delimiter=data.draw(st.sampled_from(",;\t|")),
        quoting=data.draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        lineterminator="\n",
    ).writerows(title + [unnamed + row[::step] + unnamed for row in rows])
    assert_reads_back(write("table.csv", as_saved(table.getvalue(), data.draw)), texts)


@given(CAPTIONS, HEADERS, st.booleans(), st.sampled_from(["lines", None, 1]), st.data())
def test_json_reads_the_same_however_it_is_saved(write, texts, header, escaped, layout, data):
    rows = [dict(zip(header, (f"{n}.jpg", text), strict=True)) for n, text in enumerate(texts)]
    if layout == "lines":
        content = "\n".join(json.dumps(row, ensure_ascii=escaped) for row in rows)
    else:
        content = json.dumps(rows, ensure_ascii=escaped, indent=layout)
    name = data.draw(st.sampled_from(["rows.json", "rows.jsonl", "rows.txt"]))
    assert_reads_back(write(name, as_saved(content, data.draw)), texts)


KEYS = "images annotations image_id image filename filepath paragraph sentences raw train split id"
JSON = st.recursive(
    st.sampled_from([None, True, 1, 1.0, float("nan"), "", "1.jpg", "val", "\ud83d", "\0"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=8,
)
ROWS = st.lists(
    st.fixed_dictionaries({"text": st.just("A"), "id": JSON, "image": JSON}), max_size=2
)
LINES = made_of("image", "text", "id", "split", "1.jpg", "#0", '{"text":', *'1 ,,;\t\t\n\n\r"}\0')


@given(
    (JSON | ROWS).map(json.dumps) | LINES | st.binary(max_size=20), st.sampled_from(["txt", "csv"])
)
def test_junk_data_sets_and_results_are_read_or_refused(write, content, suffix):
    path, references = write(f"junk.{suffix}", content), [Item("1", ("A",), ("1.jpg",))]
    with done_or_refused(path.name):
        "".join(text for item in read_dataset(path) for text in item.texts).encode()
    with done_or_refused(path.name):
        match(path, references).check(references, [0], subset=False)


@given(damaged(b"2 2\ndog 1 2e3\ncat 3e38 -4\n"))
@pytest.mark.filterwarnings("error")
def test_junk_word_vectors_are_read_or_refused(write, content):
    with done_or_refused("vectors.txt"):
        vectors = read_word_vectors(write("vectors.txt", content), {"dog", "cat"})
        assert np.isfinite(np.stack(list(vectors.values()))).all()


def saved_array(save):
    file = io.BytesIO()
    save(file, np.ones((2, 2), np.float32))
    return file.getvalue()


@given(st.one_of(damaged(saved_array(save)) for save in (np.save, np.savez, np.savez_compressed)))
@pytest.mark.filterwarnings("ignore")
def test_junk_arrays_are_read_or_refused(write, content):
    with done_or_refused("7.npz"):
        assert FeatureFile(str(write("7.npz", content))).load().ndim == 2


@given(damaged(b"7\t64\t48\t2\tAAAA\t" + base64.b64encode(bytes(16)) + b"\n"))
def test_junk_feature_tables_are_read_or_refused(write, content):
    with done_or_refused("features.tsv"):
        if found := index_features(write("features.tsv", content)).find("7"):
            assert found.load().ndim == 2


SETTING = st.sampled_from(
    "extends size paper paper.size name stages epochs writer writer.epochs seed.x extra.a "
    "extra.a.path scst.reward scst.reward.cut decoding decoding.words".split()
)
VALUE = st.sampled_from(
    [*'1 -1 nan true [] [[1]] {} {a=1} 1979-05-27 " "" "paper" "default" "r.toml"'.split(),
     '"\\u0000"', f'"{"a" * 300}"', "9" * 5000, "[" * 2000]
)  # fmt: skip
ASSIGNMENTS = st.lists(st.builds("{} = {}".format, SETTING, VALUE), max_size=3)


@given(ASSIGNMENTS)
def test_junk_recipes_are_read_or_refused(write, lines):
    with done_or_refused("r.toml"):
        load_recipe(write("r.toml", "\n".join(lines)))
    with done_or_refused():
        load_recipe("default", parse_assignments(lines))


DC = NAMESPACES["dc"]


def filled(packet, text="A dog."):
    fill(packet, Desired("id", Words(), Description("", (Sentence(text),))))
    return packet.content()


def element(name, attributes, children):
    return f"<{name} {attributes}>{''.join(children)}</{name}>"


def elements(names, attributes, children):
    parts = map(st.sampled_from, (names, ["", *attributes]))
    return st.builds(element, *parts, st.lists(children, max_size=2))


ITEMS = st.sampled_from(["", "Old"]) | elements(
    ["r:li", "q:li"],
    ['xml:lang="x-default"', 'xml:lang="de"', 'xml:lang="fr" q:parseType="Literal"'],
    st.sampled_from([" ", "Old", "<![CDATA[Alt]]>", "<!-- note -->"]),
)
PROPERTIES = elements(["d:description", "d:title"], [], elements(["r:Alt", "q:Alt"], [], ITEMS))
SUBJECTS = elements(["r:Description"], ['r:about="u"', 'd:description="Old"'], PROPERTIES)
PACKETS = st.lists(SUBJECTS.map(lambda s: s.replace(" ", f' xmlns:q="{RDF}" ', 1)), max_size=2).map(
    lambda subjects: element("r:RDF", f'xmlns:r="{RDF}" xmlns:d="{DC}"', subjects).encode()
)


@given(PACKETS, st.text(max_size=8))
def test_a_filled_packet_is_valid_and_keeps_its_other_fields(content, text):
    before, after = Packet(content), Packet(filled(Packet(content), f"A{text}."))
    assert read_fields(after, "id")[0].draft
    assert read_fields(after, "id")[0].words == read_fields(before, "id")[0].words
    assert after.content().count(b"<d:title") == content.count(b"<d:title")
    carry_over(sidecar := Packet(), before)
    assert set(Packet(sidecar.content()).properties()) >= {
        key for key in before.properties() if key.name == "title" and before.items(key)
    }


@given(damaged(b'<?xml version="1.0" encoding="UTF-8"?>' + EMPTY))
def test_junk_sidecars_are_filled_or_refused(write, content):
    path = write("photo.jpg.xmp", content)
    with done_or_refused(path.name):
        assert read_fields(Packet(filled(Sidecar.read(path).packet)), "id")[0].draft


def fill_packet(text):
    filled(Packet(element("r:RDF", f'xmlns:r="{RDF}" xmlns:d="{DC}"', text).encode()))


def assert_linear(work, unit):
    def seconds(characters):
        def once():
            with suppress(ParascribeError):
                work(unit * (characters // len(unit)))

        # timeit holds off garbage collection, and this clock ignores other processes.
        return timeit.timeit(once, timer=time.thread_time, number=1)

    # 8 times as long if linear, and 64 if quadratic.
    assert seconds(19_200) < 24 * seconds(2_400) + 0.05, repr(unit)


@pytest.mark.parametrize(
    "work",
    [split_sentences, tokenize, normalise, lambda text: Names([(text + "x", 0)])],
    ids=["sentences", "tokens", "meteor", "names"],
)
def test_text_takes_linear_time(work):
    for unit in [*' \n.0a"\u0301猫', "a.", "a-", "1.", ". ", "\n "]:
        assert_linear(work, unit)


def test_ptb_takes_linear_time():
    assert_linear(ptb.tokenize, "abcdefgh,")


@pytest.mark.parametrize("start", ["", "image,text\n", '{"text": "a"}', "1.jpg#0\tA dog\nb"])
def test_data_sets_take_linear_time(write, start):
    for unit in [*' \n\t",}', '",', "#1", "} "]:
        assert_linear(lambda text: read_dataset(write("long.txt", f"{start}{text}x")), unit)


def test_packets_take_linear_time():
    assert_linear(fill_packet, "<r:Description/>")
