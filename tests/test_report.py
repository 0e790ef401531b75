from html.parser import HTMLParser

import pytest

import streamnb
from tests.support import cli, labelled, write_rows

AWKWARD = ["<script>alert(1)</script>", "$x^$", "../up", "体育", '" onload="x']


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def evaluate(tmp_path, labels):
    rows = labelled(*[(label, f"word{n} filler") for n, label in enumerate(labels)] * 3)
    streamnb.train(write_rows(tmp_path / "train.jsonl", rows), tmp_path / "model")
    wrong = labelled((labels[0], f"<img src=x> word{len(labels) - 1}"), ("unheard of", "word0"))
    test, page = write_rows(tmp_path / "test.jsonl", wrong + rows), tmp_path / "report.html"
    done = cli("evaluate", test, "--model", tmp_path / "model", "--report", page)
    assert (done.returncode, "Warning" in done.stderr) == (0, False), done.stderr
    return Page(page)


def test_the_page_stands_alone_and_users_text_stays_text(tmp_path):
    page = evaluate(tmp_path, AWKWARD)
    for text in (*AWKWARD, "<img src=x>", "unheard of", "88.2"):
        assert text in page.text
    assert "script" not in page.tags
    assert "onload" not in dict(page.attributes)
    links = [value for name, value in page.attributes if name in ("src", "href", "xlink:href")]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert "mark" in page.tags


@pytest.mark.parametrize("n_classes", [1, 400])
def test_any_number_of_classes_is_reported(tmp_path, n_classes):
    page = evaluate(tmp_path, [f"class{n}" for n in range(n_classes)])
    assert f"class{n_classes - 1}" in page.text
