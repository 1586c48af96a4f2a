"""Benchmarks that are written from documents, open-book and closed-book."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from textwrap import dedent

import pytest
import yaml

from benchledger.authoring.citations import cite, find_quote, without_passage
from benchledger.authoring.pipeline import execute_authoring
from benchledger.authoring.resolved_spec import ResolvedSpec
from benchledger.authoring.spec import Spec, read_spec
from benchledger.authoring.usage import project_settings
from benchledger.config.benchmarks import resolve_benchmark
from benchledger.config.project import Project
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import InputError
from benchledger.domain.items import Item
from benchledger.domain.passages import DocumentPassage
from benchledger.services.authoring import author
from tests.authoring.studio import from_passage, help_page, product, solve_from_passages

DEPOTS = ["Avon", "Brent", "Colne", "Dart", "Eden", "Fleet"]
ONE_ROUND = {"budget_usd": 5, "rounds": 1}


def write_help(text=None, name="help/depots.md"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text or help_page(*DEPOTS))


def from_documents(studio, **changes):
    settings = studio.settings(**{"documents": "help", "size": 6, "limits": ONE_ROUND} | changes)
    del settings["difficulty"]
    return settings


@contextmanager
def search_service(chunks):
    """Serves a RAG service with ids of its own, which has stripped the markup from its chunks."""
    queries = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            queries.append(json.loads(body))
            name = re.search(r"are at (\w+)", queries[-1]["query"])[1]
            best = max(chunks, key=lambda chunk: name in chunk)
            answer = f"It holds {product(best)} jars." if name in best else "I don't know."
            hits = [{"doc": f"Help page {chunks.index(best)}", "chunk": best}]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"answer": answer, "hits": hits}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/ask", queries
        finally:
            server.shutdown()


@pytest.mark.slow
def test_help_pages_become_a_benchmark_for_a_rag_service(studio, cli):
    write_help(help_page(*DEPOTS).replace("The depot", "**The** depot"))
    write_help("x", "help/logo.png")
    settings = from_documents(studio, closed_book=True)
    Path("spec.yaml").write_text(yaml.safe_dump(settings))
    notices = []
    result = author(
        Project.find(),
        Path("spec.yaml"),
        lambda store, resolved: execute_authoring(store, resolved, lambda *stage: stage[-1]()),
        notify=lambda text, _: notices.append(text),
    )
    assert (result.outcome, result.items) == ("done", 6)
    assert any("logo.png" in each for each in notices)
    assert result.held_out.score == 1  # It is shown the passages.

    snippet = Path(result.card).read_text().split("## Use\n\n")[1].split("\n\n")[1]
    chunks = re.findall(r"It opens.*", help_page(*DEPOTS))
    with search_service(chunks) as (url, queries):
        reply = {"text": "answer", "passages": "hits[].{id: doc, text: chunk}"}
        bot = {"id": "http", "url": url, "body": {"query": "{{ input }}"}, "reply": reply}
        Path("benchledger.yaml").write_text(yaml.dump({"models": {"bot": bot}}) + dedent(snippet))
        pasted = resolve_benchmark(Project.find(), "jars")
        sound = cli("run", "jars", "--model", "bot", "--json")
        del chunks[3:]
        broken = cli("run", "jars", "--model", "bot", "--json")

    assert pasted.version == result.benchmark_version
    assert not pasted.reading.warnings
    assert {each["query"] for each in queries} == {item.input for item in pasted.items}
    assert not any("another version" in note for note in result.notes)
    assert not pasted.reading.unused
    assert [(run.json["score"], run.json["metrics"]["recall"]) for run in (sound, broken)] == [
        (1, 1),
        (0.5, 0.5),
    ]
    assert sound.json["metric_errors"] == {}
    first = pasted.items[0]
    assert (first.context, first.metadata["section"]) == (None, "depots.md > Depot Avon")
    assert first.metadata["quote"] == "depot Avon has 19 crates of 92 jars."


def test_an_open_book_item_has_its_passage_and_each_bad_citation_is_caught(studio):
    write_help()

    def generate(text):
        name = re.search(r"Candidate: (\S+)", text)[1]
        written = from_passage(re.search(r"The depot.*", text)[0], name)
        faults = {
            "r1-0001": {"quote": "The depot has 5 crates of 5 jars"},
            "r1-0002": {"quote": "It opens at dawn."},
            "r1-0003": {"question": "How many lids are there?"},
            "r1-0004": {"answer": 7},
            "r1-0005": {"quote": "jars"},
        }
        sloppy = {"quote": f'"THE  {written["item"]["quote"]}"', "context": "A made-up rule."}
        return written | {"item": written["item"] | faults.get(name, sloppy)}

    studio.overrides["generator"] = generate
    studio.write(**from_documents(studio))
    verdicts = [studio.record.entries[f"r1-000{n}"].verdicts[-1] for n in range(1, 7)]
    assert [each.code for each in verdicts] == [
        *("invalid_output", "unsupported", "unsupported", "wrong_answer", "invalid_output"),
        None,
    ]
    assert "not in the passage" in verdicts[0].reason
    [item] = studio.record.entries["r1-0006"].items
    fact = "The depot Fleet has 16 crates of 20 jars."
    assert item.context == f"depots.md > Depot Fleet\n\nIt opens at dawn. {fact}"
    assert (item.metadata["quote"], item.references) == (fact, {})
    [checked] = [text for text in studio.prompts("validator") if item.question in text]
    assert ("320" in checked, "Multiplies" in checked, checked.count(fact)) == (False, False, 1)
    assert not any('"template"' in text for text in studio.prompts("generator"))


def test_a_closed_book_question_must_stand_alone_and_have_one_source(studio):
    write_help()
    avon, brent, colne = re.findall(r"The depot.*", help_page(*DEPOTS))[:3]
    others = [avon.replace("crates", "crates of 3 jars and no crates"), brent, colne]
    others[1] = others[1].replace("The depot", "Our store").replace("jars", "pots")
    write_help("".join(f"# Q{n}\n{text}\n" for n, text in enumerate(others)), "help/faq.md")

    def generate(text):
        if "faq.md >" in text:
            return {"declined": "nothing_to_ask", "why": "It only repeats."}
        written = from_passage(fact := re.search(r"The depot.*", text)[0], fact)
        if "Depot Dart" in text:
            written["item"]["question"] = "According to the passage, how many jars are there?"
        return written

    studio.overrides["generator"] = generate
    studio.overrides["validator"] = lambda text: (
        {"verdict": "not_standalone", "problem": "Which Eden?"} if "at Eden," in text else None
    )
    studio.write(**from_documents(studio, closed_book=True, size=9))
    passages = resolve(studio).passages
    sections = {each.id: each.section.rpartition(" ")[2] for each in passages}
    first = reversed(studio.record.in_order())
    codes = {sections[each.candidate.order.passage]: each.verdicts[-1].code for each in first}
    assert codes == {
        "Avon": "contradicted",
        "Brent": "answered_elsewhere",
        "Colne": None,  # Either passage has the quotation, so either earns the recall.
        "Dart": "invalid_output",
        "Eden": "not_standalone",
        "Fleet": None,
        **dict.fromkeys(("Q0", "Q1", "Q2"), "nothing_to_ask"),
    }


def test_an_unanswerable_question_is_checked_against_the_other_passages(studio):
    write_help()
    with pytest.raises(InputError, match="only a judge can recognise"):
        resolve(studio, closed_book=True, unanswerable=0.5)
    elsewhere = {"question": "How many jars are at Eden, please?", "answer": "UNANSWERABLE"}
    studio.plants = {"r1-0001": {"item": elsewhere}}
    judge = {"name": "judge", "model": "analyst"}
    studio.write(**from_documents(studio, closed_book=True, unanswerable=0.5, scorer=judge))
    assert studio.fate("r1-0001") == ("validator", "rejected", "answerable")
    lacking = [item for item in studio.record.accepted_items() if item.is_unanswerable]
    assert {str(item.references) for item in lacking} == {"{'relevant': []}"}


def test_a_number_is_accepted_as_a_document_or_a_service_would_spell_it(studio):
    write_help()
    computation = {"kind": "expression", "formula": "20 * 0.18"}
    keys = {"Avon": {"answer": "3.60 euros", "computation": computation}, "Brent": {"answer": 4}}
    keys["Eden"] = {"answer": "1,250"}
    keys["Dart"] = {"question": "Has Dart's depot 5, 7 or 9 shelves?", "answer": "seven"}

    def generate(text):
        name = re.search(r"The depot (\w+)", text)[1]
        written = from_passage(re.search(r"The depot.*", text)[0], name)
        return {"item": written["item"] | keys.get(name, {})}

    def validate(text):
        said = {1748: "It is 3.6 euros.", 3264: "There are four."}
        solution = solve_from_passages(text)
        if "are at Eden" in text:
            return solution | {"answer": "1250 jars"}
        return solution | {"answer": said.get(solution["answer"], solution["answer"])}

    studio.overrides |= {"generator": generate, "validator": validate}
    studio.write(**from_documents(studio, closed_book=True))
    targets = [item.target for item in studio.record.accepted_items()]
    assert targets[:3] == [("3.60 euros", "3.6 euros"), ("4", "four"), ("432",)]
    assert ("1,250", "1250") in targets
    assert ("seven", "7") not in targets
    assert any("stands in the question, so" in each for each in studio.prompts("generator"))


def resolve(studio, base=None, **changes):
    return ResolvedSpec.of(Project.find(), Spec(**from_documents(studio, **changes)), base)


def test_the_work_follows_the_documents_content_and_not_their_place(studio):
    released = ResolvedSpec.of(Project.find(), Spec(**studio.settings()))
    assert released.work_id(None) == "author-955009412440"
    write_help()
    work = resolve(studio).work_id(None)
    Path("help").rename("moved")
    Path("moved/depots.md").rename("moved/stores.md")
    Path("specs").mkdir()
    Path("specs/jars.yaml").write_text(yaml.dump(from_documents(studio, documents=["../moved"])))
    moved = read_spec(Path("specs/jars.yaml"))
    assert ResolvedSpec.of(Project.find(), moved).work_id(None) == work
    assert resolve(studio, documents="moved", closed_book=True).work_id(None) != work
    write_help(help_page(*DEPOTS).replace("dawn", "dusk", 1))
    assert resolve(studio).work_id(None) != work


def test_a_key_in_a_document_reaches_no_model_and_no_ledger(studio, monkeypatch):
    keys = "sk-proj-" + "Zq8Xw3Lm9Rt2Vb7Nc4Kd1Hf6Js5Gp0YuAe", "h7Kq2Lw9Xz4Mv8Rb3Nc6"
    monkeypatch.setenv("DEPOT_API_KEY", keys[1])
    write_help(help_page("Avon").replace("It opens", f"Send {keys[0]} or {keys[1]}. It opens"))
    result = studio.write(**from_documents(studio, size=1))
    assert "Send [key] or [key]." in studio.record.accepted_items()[0].context
    assert any("key was masked in these documents: depots.md" in note for note in result.notes)
    stored = b"".join(file.read_bytes() for file in Path(".benchledger").glob("*.db*"))
    assert b"[key]" in stored
    assert not any(key in f"{studio.server.requests}{stored}" for key in keys)


def test_a_revision_keeps_only_the_items_that_the_documents_still_support(studio):
    write_help()
    first = resolve(studio, closed_book=True)
    items = tuple(
        without_passage(cite(Item(id=name, input=name, target="1"), each, each.text[18:]), ())
        for name, each in zip(DEPOTS, first.passages, strict=True)
    )
    base = Benchmark("jars", items, first.scorer.spec)
    write_help(help_page(*DEPOTS).replace("19 crates", "20 crates"))
    revised = resolve(studio, base, closed_book=True, size=12)
    assert {item.id for item in revised.anchors} == set(DEPOTS[1:])
    assert project_settings(revised, base) == {"scorers": ["contains", "retrieval"]}
    with pytest.raises(InputError, match="a revision stays so"):
        resolve(studio, base, size=12)
    plain = Benchmark("jars", (Item(input="Why?", target="1"),), base.scorer.primary)
    with pytest.raises(InputError, match="not written closed-book"):
        resolve(studio, plain, closed_book=True)
    write_help(help_page("Usk"))
    with pytest.raises(InputError, match="none of the quotations"):
        resolve(studio, base, closed_book=True, size=12)


def test_the_cards_settings_list_retrieval_beside_a_judge(studio):
    write_help()
    judge = {"name": "judge", "model": "analyst"}
    resolved = resolve(studio, closed_book=True, scorer=judge)
    frozen = Benchmark("jars", (Item(input="Why?", target="So."),), resolved.scorer.spec)
    assert project_settings(resolved, frozen) == {"scorers": [judge, "retrieval"]}
    with pytest.raises(InputError, match="adds retrieval beside it"):
        resolve(studio, scorer={"name": "several", "scorers": ["retrieval", "contains"]})
    with pytest.raises(ValueError, match="closed_book needs `documents`"):
        Spec(**studio.settings(closed_book=True))


@pytest.mark.parametrize(
    ("quote", "found"),
    [
        ("it's free after 15 days", "It’s **free** after\n15 days."),
        ("The final fee is 5", "The ﬁnal fee is 5%."),
        ("5 days", None),
        ("it's free ... 15 days", None),
        ("三十天内退款", "三十天内退款。"),
        ("...", None),
    ],
)
def test_a_quotation_is_found_only_where_the_passage_has_its_words(quote, found):
    text = "It’s **free** after\n15 days. The ﬁnal fee is 5%. 可以在三十天内退款。"
    place = find_quote(quote, text)
    assert (place and text[place]) == found


def test_a_reference_leaves_out_markup_unless_the_rest_could_be_any_passage():
    quote = "Refunds are always paid within **14 days**."

    def reference(other):
        passages = [
            DocumentPassage(id=t, document="d", section="s", text=t) for t in (quote, other)
        ]
        item = without_passage(cite(Item(input="When?"), passages[0], quote), passages)
        return item.references["relevant"][0]["text"]

    assert reference("Hello.") == "Refunds are always paid within"
    assert reference("Refunds are always paid within **30 days**.") == quote
