import os
from pathlib import Path

import pytest

from benchledger.domain.errors import InputError
from benchledger.formats import documents
from benchledger.formats.documents import LONGEST_PASSAGE, read_documents
from tests.support.pdf import write_pdf

PAGE = """---
title: "Returns"
tags: [a, b]
---
Read this first.

<!-- Draft: say
90 days? -->

Returns
=======

## By post {#post}

### Labels

Print the label.

```sh
# Not a heading
print-label
```

In a shop
---------

> # Nor is this

| Item | Days |
|---|---|
| Shoes | 30 |

## Nothing yet
"""


def write(name, content):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(*names):
    return read_documents([Path(name).absolute() for name in names])


def test_markdown_is_split_at_its_real_headings():
    found = read(write("returns.md", PAGE))
    assert [(each.section, each.text) for each in found.passages] == [
        ("returns.md > Returns", "Read this first."),
        (
            "returns.md > Returns > By post > Labels",
            "Print the label.\n\n```sh\n# Not a heading\nprint-label\n```",
        ),
        (
            "returns.md > Returns > In a shop",
            "> # Nor is this\n\n| Item | Days |\n|---|---|\n| Shoes | 30 |",
        ),
    ]
    assert found.notes == ()


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + PAGE.encode(),
        PAGE.replace("\n", "\r\n"),
        PAGE.replace("\n", "  \r"),
        f"\n\n{PAGE}\n\n",
        PAGE.replace("the label", "the\xa0label"),
    ],
)
def test_a_file_gives_the_same_passages_however_it_is_saved(saved):
    assert read(write("b/page.md", saved)) == read(write("a/page.md", PAGE))


def test_text_between_two_rules_is_not_taken_for_front_matter():
    page = "---\nNote: we close at noon.\nBring your card.\n\nIt is free.\n\n---\n\nBye now."
    assert "Bring your card." in read(write("page.md", page)).passages[0].text


def test_plain_text_is_split_at_its_underlined_headings():
    text = (
        "====\nHelp\n====\n\nReturns\n~~~~~~~\nBy post.\n\nThat is all.\n---\n\nFees\n----\n# None"
    )
    write("help.txt", text)
    assert [(each.section, each.text) for each in read("help.txt").passages] == [
        ("help.txt > Returns", "By post.\n\nThat is all.\n---"),
        ("help.txt > Fees", "# None"),
    ]


def test_a_folder_is_read_at_any_depth_and_says_what_it_skips():
    for name in (
        "b/FAQ.MD",
        "a/faq.md",
        "a/deep/notes.TXT",
        ".git/x.md",
        "a/~$faq.md",
        "z.card.md",
    ):
        write(f"help/{name}", f"This is {name}.")
    write("help/logo.png", b"\x89PNG")
    write("help/empty.md", "# Only a title\n")
    write("help/old.md", "This is a/faq.md.")
    Path("help/loop").symlink_to(Path("help").absolute())
    os.mkfifo("help/pipe.txt")
    found = read("help", "help/a/faq.md")
    assert [each.section for each in found.passages] == ["a/deep/notes.TXT", "a/faq.md", "b/FAQ.MD"]
    assert found.notes == (
        "These are skipped as hidden: .git, a/~$faq.md.",
        "These are skipped as not text, Markdown or PDF: logo.png, pipe.txt.",
        "These are skipped as links to folders: loop.",
        "These are skipped as benchmark cards, which show answers: z.card.md.",
        "These documents have no text: empty.md.",
        "These documents repeat passages of others, which count once: old.md.",
    )
    named = read("help/a/faq.md", "help/b/FAQ.MD")
    assert [each.document for each in named.passages] == ["a/faq.md", "b/FAQ.MD"]
    assert [each.id for each in named.passages] == [each.id for each in found.passages[1:]]


@pytest.mark.parametrize("between", ["\n\n", "\n", " ", ""])
def test_a_long_text_is_cut_evenly_and_loses_nothing(between):
    sentences = [f"Rule{n}holds{'.' * bool(between)}" for n in range(700)]
    passages = read(write("long.txt", between.join(sentences))).passages
    assert between.join(each.text for each in passages) == between.join(sentences)
    assert all(LONGEST_PASSAGE / 2 < len(each.text) <= LONGEST_PASSAGE for each in passages)
    assert passages[1].section == "long.txt > part 2"


def test_each_part_of_a_long_table_has_its_header():
    rows = [f"| Plan {n} | {n} GB |" for n in range(400)]
    header = "| Plan | Space |\n|---|--:|\n"
    passages = read(write("plans.md", f"# Plans\nSee here.\n{header}" + "\n".join(rows))).passages
    assert len(passages) > 3
    assert all(each.text.startswith(header) for each in passages[1:])
    assert [row for each in passages for row in each.text.split(header)[1].split("\n")] == rows


def test_a_pdf_is_read_by_page_and_names_the_pages_without_text():
    write_pdf("manual.PDF", ["Charge it for 4 hours.", "", "scan:", "scan:4", "Keep it dry."], "")
    found = read("manual.PDF")
    assert [(each.section, each.text) for each in found.passages] == [
        ("manual.PDF > page 1", "Charge it for 4 hours."),
        ("manual.PDF > page 4", "4"),
        ("manual.PDF > page 5", "Keep it dry."),
    ]
    assert found.notes == (
        "These pages of manual.PDF have little or no text, and may be scans: 2, 3, 4.",
    )


def test_every_document_that_cannot_be_read_is_named_at_once(capsys):
    write("help/fine.md", "All is well.")
    write("help/notepad.txt", "Grüße".encode("utf-16"))
    write("help/huge.md", "a" * (documents.MAX_TEXT_BYTES + 1))
    write_pdf("help/locked.pdf", ["Secret."], "sesame")
    write_pdf("help/scan.pdf", ["scan:", "scan:2"])
    write("help/cut.pdf", Path("help/scan.pdf").read_bytes()[:300])
    with pytest.raises(InputError) as refused:
        read("help")
    causes = [
        "cut.pdf is cut short",
        "huge.md is past the limit of 5 MB",
        "locked.pdf needs a password",
        "notepad.txt, line 1: this is not UTF-8",
        "scan.pdf has no page of text",
    ]
    for cause, line in zip(causes, str(refused.value).split("\n"), strict=True):
        assert cause in line
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("named", "cause"),
    [
        ("hlep", "hlep does not exist"),
        ("help/page.docx", "not a text, Markdown or PDF file"),
        ("help", "There is no text in .* skipped as not text, Markdown or PDF: page.docx"),
    ],
)
def test_a_name_that_gives_no_document_is_refused(named, cause):
    write("help/page.docx", "PK")
    with pytest.raises(InputError, match=cause):
        read(named)


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_LINES", "MAX_PAGES", "MAX_CHARACTERS"])
def test_documents_past_a_limit_are_refused(monkeypatch, limit):
    write("help/a.md", "One.\n\n")
    write_pdf("help/b.pdf", ["Two.", "Three."])
    monkeypatch.setattr(documents, limit, 1)
    with pytest.raises(InputError, match="past the limit of 1 "):
        read("help")
