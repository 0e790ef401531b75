"""CSV and TSV as spreadsheets, scripts and people write them."""

import pytest

from streamnb import limits
from streamnb.errors import InputError
from streamnb.sources import csv
from tests.reading import read, written

CLEAN = 'label,text\nNA,"one\ntwo"\n007,"say ""hi"""\n'
PAIRS = [("NA", "one\ntwo"), ("007", 'say "hi"')]
FORMS = {
    "commas": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "title": "Tickets, by week\n\n" + CLEAN,
    "many blank lines first": "\n" * 50 + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n007", '\n\n,\n  \n"",""\n007') + ",,,\n",
    "mark": "\ufeff" + CLEAN,
    "no final newline": CLEAN[:-1],
    "returns alone": CLEAN.replace("\n", "\r"),
    "doubled returns": CLEAN.replace('"\n', '"\r\r\n').replace("text\n", "text\r\r\n"),
    "names in capitals": CLEAN.replace("label,text", "LABEL, Text "),
    "delimiter after the header": CLEAN.replace("text\n", "text,\n"),
    "delimiter after each row": CLEAN.replace('"\n', '",\n'),
    "a name on two lines": CLEAN.replace("text\n", 'text,"a\nb"\n').replace('o"\n', 'o",\n')[:-1]
    + ",\n",
    "two files joined": CLEAN.replace("\n007", "\nlabel,text\n007"),
    "two files with marks joined": CLEAN.replace("\n007", "\n\ufefflabel,text\n007"),
}


@pytest.mark.parametrize("form", FORMS)
def test_common_forms_read_as_if_clean(tmp_path, form):
    found = read(written(tmp_path / "a.csv", FORMS[form]))
    assert (found.pairs, found.n_rows) == (PAIRS, 2)


def test_position_is_the_line_on_which_a_record_starts(tmp_path):
    assert read(written(tmp_path / "a.csv", FORMS["title"])).positions == [4, 6]


def test_labels_that_pandas_wrote_match_the_other_formats(tmp_path):
    path = written(tmp_path / "a.csv", "label,text\n1.0,a\nTrue,a\n1.10,a\n,a\n-2.0,a\n")
    assert [label for label, _ in read(path).pairs] == ["1", "true", "1.10", None, "-2"]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (b'x,"never closed', "a quote is never closed"),
        (b'x,"closed" early', "a quote is never closed, or is followed by more text"),
        (b'x,"closed"\rearly', "a quote is never closed, or is followed by more text"),
        (b"x,one,two", "3 fields where the header has 2"),
        (b"x", "1 field where the header has 2"),
        (b"x,caf\xe9", "field 'text' is not UTF-8"),
    ],
)
@pytest.mark.parametrize("after", [b"y,b\n", b'y,"b"\n'])
def test_a_bad_record_is_named_and_swallows_nothing(tmp_path, record, cause, after):
    path = written(tmp_path / "a.csv", CLEAN.encode() + record + b"\n" + after * 3)
    with pytest.raises(InputError, match=f"a.csv line 5: {cause}"):
        read(path)
    found = read(path, on_bad_row="skip")
    assert found.pairs == PAIRS + [("y", "b")] * 3
    assert ([line for line, _ in found.bad], found.n_rows) == ([5], 6)


def test_an_open_quote_is_given_up_at_the_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 2**20)
    path = written(tmp_path / "a.csv", 'label,text\nx,"open\n' + f"y,{'b' * 997}\n" * 4000)
    found = read(path, on_bad_row="skip")
    assert (len(found.pairs), [line for line, _ in found.bad]) == (4000, [2])


def test_quotes_that_chain_from_line_to_line_are_each_a_bad_row(tmp_path):
    path = written(tmp_path / "a.csv", "label,text\n" + 'a","b\n' * 100_000)
    assert len(read(path, on_bad_row="skip").bad) == 100_000


def test_in_tsv_a_stray_quote_is_text(tmp_path):
    path = written(tmp_path / "a.tsv", 'label\ttext\nx\t"So" he said\ny\t"open\nz\t5" nail\n')
    assert read(path).pairs == [("x", '"So" he said'), ("y", '"open'), ("z", '5" nail')]


def test_in_tsv_stray_quotes_that_pair_up_are_not_taken_for_one_row(tmp_path):
    path = written(tmp_path / "a.tsv", 'label\ttext\nx\t"a\ny\tb\nz\tc"\nw\td\n')
    with pytest.raises(InputError, match="line 2: a quote spans lines that are each a whole row"):
        read(path)
    found = read(path, on_bad_row="skip")
    assert (found.pairs, [line for line, _ in found.bad]) == ([("w", "d")], [2, 3, 4])


def test_a_record_longer_than_a_block_is_one_document(tmp_path):
    text = "line of text\n" * 300_000
    path = written(tmp_path / "a.csv", f'label,text\nx,"{text}"\ny,b\n')
    assert read(path)[:2] == ([("x", text), ("y", "b")], [2, 300_003])


def test_only_irregular_records_are_mended_one_by_one(tmp_path, monkeypatch):
    mended, mend = [], csv._Parser._mended
    monkeypatch.setattr(csv._Parser, "_mended", lambda *given: mended.append(1) or mend(*given))
    rows = '"x","a\nb"\n\n"",""\n' * 500
    found = read(written(tmp_path / "a.csv", f"label,text\n{rows}x,c,\n{rows}"))
    assert (len(found.pairs), len(mended)) == (1001, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("label;body\nx;a\n", r"no field 'text' \(found: label, body\). Name it with --text"),
        ("label,text,text\nx,a,b\n", "two columns named 'text'"),
        (CLEAN.encode("utf-16"), "is UTF-16"),
    ],
)
def test_a_header_that_will_not_do_is_explained(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(written(tmp_path / "a.csv", content))


def test_a_spreadsheets_utf16_export_is_read_when_named(tmp_path):
    path = written(tmp_path / "a.txt", FORMS["tabs"].encode("utf-16"))
    assert read(path, format="tsv", encoding="utf-16").pairs == PAIRS
