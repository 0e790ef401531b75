"""The kernels give the features of a plain Python tokeniser, and mmh3's hashes."""

import sys
import unicodedata
from collections import Counter
from itertools import product

import mmh3
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb.features.characters import character_table
from streamnb.features.documents import features_of
from streamnb.features.extraction import Features, extract
from streamnb.features.texts import Texts
from streamnb.features.tokeniser import tokenise
from streamnb.kernels import folding
from streamnb.kernels.utf8 import are_utf8
from streamnb.options.groups import FeatureOptions
from tests.characters import FROZEN, build_table
from tests.oracles import bucket_of, plain_features

AWKWARD = (
    "aAeEiI=<>_9 .\0\u00a0İẞȺΣςΩ\u2126\u212aéᾳ\u0301\u0323\u0316\u0338\u0344\u0345"
    "\u0958क\u093c\u0b47\u0b3e\u0f73\u1100\u1161\u11a8\u11a7가我书\uf900𠀀かｶ\u3099ก\u0e48"
    "👩💻❤\u200d\u200c\ufe0f\u20e3\U0001f3fd\U000e0067🇩🇪\ud83d\uffff"
)


def is_comparable(character):
    """Later Pythons know characters that the frozen table does not."""
    blocks, table = character_table()
    block, place = divmod(ord(character), 1 << folding.BLOCK_BITS)
    kind = table[int(blocks[block]) << folding.BLOCK_BITS | place] >> folding.KIND_SHIFT & 15
    is_reserved = kind in (folding.UNASSIGNED, folding.EMOJI)
    return FROZEN or not is_reserved or unicodedata.category(character) in ("Cn", "Cs", "So")


pieces = st.one_of(
    st.text(AWKWARD, max_size=12),
    st.text(st.characters().filter(is_comparable), max_size=6),
    st.text("abXY  ,", max_size=150),
    st.text("словоЯ é.", max_size=80),
    st.text("我买书かก", max_size=30),
    st.integers(0, 140).map(lambda size: "Q" * size),
)
texts = st.lists(pieces, max_size=5).map("".join)
options = st.builds(
    lambda sizes, **flags: FeatureOptions(ngrams=sizes[0], char_ngrams=sizes[1], **flags),
    st.sampled_from([(1, None), (2, None), (8, None), (0, (2, 4)), (1, (1, 1)), (3, (1, 10))]),
    punctuation=st.booleans(),
    lowercase=st.booleans(),
)


def spelt(features):
    """Each document's features, after checking every hash."""
    strings = features.spell(np.arange(len(features.hashes))).to_pylist()
    assert features.hashes.tolist() == [mmh3.hash(s, 0, signed=False) for s in strings]
    offsets = features.offsets.tolist()
    assert (offsets[0], offsets[-1]) == (0, len(strings))
    return [strings[offsets[i] : offsets[i + 1]] for i in range(len(offsets) - 1)]


def features_in(document, **chosen):
    return spelt(features_of([document], FeatureOptions(**chosen)))[0]


def assert_as_plain(documents, chosen):
    for document, found in zip(documents, spelt(features_of(documents, chosen)), strict=True):
        assert Counter(found) == Counter(plain_features(document, chosen)), ascii(document)


@given(st.lists(texts, max_size=5), options)
def test_any_text_gives_the_features_of_a_plain_tokeniser(documents, chosen):
    assert_as_plain(documents, chosen)


@pytest.mark.parametrize("punctuation", [False, True])
def test_runs_of_awkward_characters_give_the_features_of_a_plain_tokeniser(punctuation):
    drawn = np.random.default_rng(0).integers(len(AWKWARD), size=(10_000, 4))
    documents = [a + b for a in AWKWARD for b in AWKWARD]
    documents += ["".join(AWKWARD[i] for i in row) for row in drawn]
    assert_as_plain(documents, FeatureOptions(punctuation=punctuation))


def test_every_character_is_read_as_a_plain_tokeniser_reads_it():
    characters = [
        character
        for character in map(chr, range(sys.maxunicode + 1))
        if unicodedata.category(character) not in ("Cn", "Co") and is_comparable(character)
    ]
    documents = ["a".join(characters[i : i + 50]) for i in range(0, len(characters), 50)]
    decomposed = {unicodedata.normalize("NFD", c) for c in characters} - {*characters}
    assert_as_plain(documents + sorted(decomposed), FeatureOptions(punctuation=True))


@pytest.mark.parametrize(
    ("text", "chosen", "expected"),
    [
        ("It's A_b, 42!", {}, ["it", "s", "a_b", "42"]),
        ("नई किताब पढ़ो", {}, ["नई", "किताब", "पढ\u093cो"]),
        ("我 买 了 书", {}, ["我", "买", "了", "书"]),
        ("我买了书", {}, ["我", "我买", "买", "买了", "了", "了书", "书"]),
        ("caf\u00e9 cafe\u0301 CAF\u00c9 CAFE\u0301", {}, ["caf\u00e9"] * 4),
        ("ΟΔΟΣ οδος", {}, ["οδοσ"] * 2),
        ("a\0b\u00a0c\ud83dd", {}, ["a", "b", "c", "d"]),
        ("ok👍🏽👍👩\u200d💻🇩🇪🇫🇷❤\ufe0f", {}, ["ok", "👍🏽", "👍", "👩\u200d💻", "🇩🇪", "🇫🇷", "❤"]),
        ("Not  so, good", {"ngrams": 2}, ["not", "so", "not so", "good", "so good"]),
        ("Win $5!!", {"punctuation": True}, ["win", "$", "5", "!", "!"]),
        ("US us", {"lowercase": False}, ["US", "us"]),
        ("Zoë", {"ngrams": 0, "char_ngrams": (2, 2)}, ["<z", "zo", "oë", "ë>"]),
        (["last=A", "two words", "", "last=A"], {"ngrams": 2}, ["last=A", "two words", "last=A"]),
        (("a b", ["X"], "c"), {"ngrams": 2}, ["a", "b", "a b", "X", "c"]),
        (None, {}, []),
    ],
)
def test_known_texts_give_known_features(text, chosen, expected):
    assert features_in(text, **chosen) == expected


def test_hashes_are_pinned():
    """Saved models depend on these."""
    hashes = features_of(["hello foo"], FeatureOptions()).hashes
    assert hashes.tolist() == [613153351, 4138058784]
    assert bucket_of("hello") == 613153351 % 2**24


@pytest.mark.skipif(not FROZEN, reason="this Python has another Unicode version")
def test_the_frozen_table_is_what_its_generator_gives():
    for stored, built in zip(character_table(), build_table(), strict=True):
        np.testing.assert_array_equal(stored, built)


@given(st.lists(st.binary(max_size=100), max_size=8), st.integers(0, 2**32 - 1))
def test_any_bytes_hash_as_in_mmh3(strings, seed):
    strings = strings * 150  # More than one group of spans.
    expected = [mmh3.hash(string, seed, signed=False) for string in strings]
    assert Texts.from_bytes(strings).hashes(seed).tolist() == expected


broken_utf8 = st.lists(
    st.one_of(
        st.binary(max_size=8),
        st.sampled_from([b"\xc0\x80", b"\xe0\x80\x80", b"\xf4\x90\x80\x80", b"\xf0\x9f", b"\xcc"]),
        pieces.map(lambda text: text.encode(errors="surrogatepass")),
    ),
    max_size=6,
).map(b"".join)


@given(st.lists(broken_utf8, max_size=5), options)
def test_bytes_that_are_not_utf8_separate_words_and_stay_in_bounds(documents, chosen):
    """Kernels check their bounds in tests. An Arrow buffer has no spare bytes at its end."""
    found = spelt(extract([pa.array(documents, pa.large_binary())], chosen))
    decoded = [document.decode(errors="surrogateescape") for document in documents]
    for text, features in zip(decoded, found, strict=True):
        if all(map(is_comparable, text)):
            assert Counter(features) == Counter(plain_features(text, chosen))


near_utf8 = st.lists(
    st.one_of(
        st.sampled_from([b"a" * 500, "é我𠀀".encode(), "\ud7ff\ue000\U0010ffff\u0800".encode()]),
        st.lists(st.sampled_from(b"a\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xe0\xed\xf0\xf4\xf5")).map(
            bytes
        ),
    ),
    max_size=5,
).map(b"".join)


def is_decodable(string):
    return string.decode(errors="ignore").encode() == string


@given(near_utf8, st.integers(0, 2000))
def test_the_utf8_check_agrees_with_python_wherever_strings_are_cut(data, cut):
    for strings in ([data], [data[:cut], data[cut:]], [data[:-cut], b"", data[-cut:]]):
        texts = Texts.from_arrow(pa.array([b"\xf0", *strings, b"\x80"], pa.large_binary())[1:-1])
        assert are_utf8(*texts) == all(map(is_decodable, strings))


@pytest.mark.parametrize("before", [0, 1, 70, 1021, 1022, 1023, 1024])
def test_the_utf8_check_agrees_with_python_on_every_kind_of_sequence(before):
    edges = b"a\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xdf\xe0\xed\xef\xf0\xf4\xf5"
    for size in range(5):
        for sequence in product(edges if size < 4 else edges[:3] + edges[-3:], repeat=size):
            string = b"a" * before + bytes(sequence)
            assert are_utf8(*Texts.from_bytes([string])) == is_decodable(string), sequence


@pytest.mark.parametrize("unit", ["!", "İ", "Ⱥ", "我", "𠀀", "©", "a ", "\U0001d160", "\ufb2c"])
def test_text_that_grows_the_most_fits_its_buffers(unit):
    widest = FeatureOptions(ngrams=3, char_ngrams=(1, 3), punctuation=True)
    assert_as_plain([unit * 200], widest)
    assert_as_plain([unit] * 200, widest)


def test_a_huge_text_that_outgrows_its_first_buffer_is_read_whole():
    assert len(features_of(["我" * 2**21], FeatureOptions()).hashes) == 2**22 - 1


def test_a_megabyte_with_no_space_is_one_word():
    assert features_in("X" * 2**20) == ["x" * 2**20]


def test_an_absurd_run_of_marks_is_cut_short_before_it_is_normalised():
    word, after = features_in("x" + "\u0301\u0316" * 2**18 + " end")
    assert (len(word), after) == (1 + folding.LONGEST_MARK_RUN, "end")


def test_slices_and_nulls_of_arrow_columns_are_respected():
    text = pa.array(["skip", "a b", None, "e\u0301", "skip"], pa.large_string())
    lists = pa.array([["skip"], None, ["X", None], [], ["skip"]], pa.large_list(pa.large_string()))
    found = spelt(extract([text[1:4], lists[1:4]], FeatureOptions()))
    assert found == [["a", "b"], ["X"], ["\u00e9"]]


def test_copies_and_only_copies_share_a_key():
    documents = [b"a b b", b"B, a b", b"a b", b"a a b", b""]
    keys = Features.of(tokenise(Texts.from_bytes(documents), FeatureOptions())).bag_keys()
    assert keys[0] == keys[1]
    assert len(set(keys.tolist())) == 4
