import ast
from pathlib import Path

import pytest

import benchledger
from benchledger import plugins
from benchledger.domain.benchmarks import ScorerSpec
from benchledger.domain.errors import InputError
from benchledger.domain.items import Item
from benchledger.scoring.registry import (
    build_scorer,
    load_offline_scorer,
    rebuild_scorer,
    rubric_of,
    scorer_class,
    traits_of,
)


def test_spelling_out_a_default_changes_nothing():
    spelled = build_scorer("numeric", {"absolute_tolerance": 0.0, "relative_tolerance": 0})
    assert spelled.spec == ScorerSpec(name="numeric", revision=2)


def test_a_mixture_asks_each_items_scorer_whether_any_text_is_right():
    specs = {"chat": build_scorer("tool_call").spec, "sum": build_scorer("exact").spec}
    mixture = rebuild_scorer(scorer_class("per_item").spec_of(specs))
    found = [mixture.accepts_any_text(Item(id=name, input="q", target="[]")) for name in specs]
    assert found == [True, False]


def test_a_scorer_is_rebuilt_from_its_stored_spec():
    scorer = build_scorer("numeric", {"absolute_tolerance": "1e-3"})
    assert scorer.spec.arguments == {"absolute_tolerance": 0.001}
    assert rebuild_scorer(ScorerSpec.model_validate_json(scorer.spec.model_dump_json())) == scorer


@pytest.mark.parametrize(("revision", "remedy"), [(0, "Start a new run"), (99, "Upgrade")])
def test_another_revision_is_refused(revision, remedy):
    with pytest.raises(InputError, match=f"revision {revision} of the exact scorer.*{remedy}"):
        rebuild_scorer(ScorerSpec(name="exact", revision=revision))


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("numerc", {}, "Did you mean numeric"),
        ("EXACT", {}, "Did you mean exact"),
        ("regex", {"patern": "x"}, "Did you mean pattern"),
        ("choice", {"letters": 4}, "takes none"),
        ("numeric", {"absolute_tolerance": -1}, "-1 as its absolute_tolerance"),
        ("numeric", {"absolute_tolerance": float("inf")}, "finite"),
        ("exact", {"case_sensitive": "maybe"}, "boolean"),
    ],
)
def test_a_mistake_is_named(name, arguments, message):
    with pytest.raises(InputError, match=message):
        build_scorer(name, arguments)


BUILT_IN = list(plugins.built_in("scorers"))


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_scorer_has_its_entry_points_name_and_a_revision(name, monkeypatch):
    kind = scorer_class(name)
    stored = ScorerSpec(name=kind.name, revision=kind.revision)
    monkeypatch.setattr(kind, "revision", kind.revision + 1)
    with pytest.raises(InputError, match=f"revision {stored.revision} of the {name} scorer"):
        rebuild_scorer(stored)


@pytest.mark.parametrize("name", ["per_item", "environment"])
def test_a_scorer_that_only_benchledger_sets_up_is_neither_built_nor_offered(name):
    with pytest.raises(InputError, match="Name another scorer"):
        build_scorer(name)
    with pytest.raises(InputError, match=r"Choose from: .*judge.*sql") as refusal:
        build_scorer("zzz")
    assert name not in str(refusal.value)


def combined(primary, **others):
    return ScorerSpec(name="several", revision=1, arguments={"primary": primary, "others": others})


def test_a_stored_scorer_is_described_without_being_built():
    judge = {"name": "judge", "revision": 1, "arguments": {"rubric": "Be kind."}}
    own = {"name": "python:gone:grade", "revision": 1}
    spec = combined({"name": "sql", "revision": 1}, tone=judge, grade=own)
    traits = traits_of(spec)
    assert (traits.asks_judges, traits.may_read_notes, traits.needs) == (True, True, "databases")
    assert not traits_of(spec.primary).asks_judges
    assert (rubric_of(spec), rubric_of(spec.primary)) == ("Be kind.", None)
    assert spec.label == "sql; also tone, grade"


def test_another_tools_arguments_mean_nothing_here():
    arguments = dict.fromkeys(["primary", "others", "source", "max_steps", "package", "version"], 1)
    spec = ScorerSpec(name="inspect/match", revision=0, arguments=arguments)
    assert (spec.primary, spec.others, spec.environment) == (spec, {}, None)
    assert not traits_of(spec).may_read_notes


def test_each_free_scorer_is_built_once():
    Path("noisy.py").write_text("open('imports', 'a').write('.')\ndef grade(): return 1\n")
    own = build_scorer("python:noisy:grade").spec.identity()
    Path("imports").unlink()
    judge = {"name": "judge", "revision": 1}
    scorer = load_offline_scorer(
        combined(build_scorer("exact").spec.identity(), own=own, j=judge), metrics=True
    )
    assert scorer.spec.label == "exact; also own"
    assert Path("imports").read_text() == "."


CLASSES = {scorer_class(name).__name__ for name in BUILT_IN}
CLASSES |= {"ItemRules", "RuleScorer", "FunctionScorer", "PluginScorer"}
# These also name formats, kinds of call and other fields, and so count only beside a scorer.
AMBIGUOUS = {"json", "judge", "choice", "environment", "python", "label", "code", "none"}


def name_tests(source):
    """The expressions in `source` that tell scorers apart by their names or classes."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Compare():
                text, parts = ast.unparse(node), [node]
            case ast.Call(
                func=ast.Name("isinstance" | "issubclass") | ast.Attribute(attr="startswith")
            ):
                text, parts = ast.unparse(node), node.args
            case ast.Match():
                text, parts = ast.unparse(node.subject), [case.pattern for case in node.cases]
            case _:
                continue
        inside = [each for part in parts for each in ast.walk(part)]
        texts = {each.value for each in inside if isinstance(each, ast.Constant)}
        names = {each.id for each in inside if isinstance(each, ast.Name)}
        is_about_scorer = "scorer" in text.lower() or "name" in text
        suspects = {*BUILT_IN, "python:"} if is_about_scorer else set(BUILT_IN) - AMBIGUOUS
        if texts & suspects or names & CLASSES:
            yield text


@pytest.mark.parametrize(
    "source",
    [
        "name == 'judge'",
        "kind in ('sql', 'several')",
        "spec.name != Several.name",
        "isinstance(deciding(x), ToolCalls)",
        "scorer.name.startswith('python:')",
        "match x:\n case Judge(): pass",
    ],
)
def test_a_test_of_a_scorers_name_is_recognised(source):
    assert len(list(name_tests(source))) == 1


def test_no_file_outside_scoring_tests_a_scorers_name():
    root = Path(benchledger.__file__).parent
    # A dataset's reader stands below the scorers, and is told only the name of the user's.
    allowed = {root / "scoring", root / "formats"}
    files = [file for file in root.rglob("*.py") if allowed.isdisjoint(file.parents)]
    found = [(file.name, test) for file in files for test in name_tests(file.read_text("utf-8"))]
    # The ledger summarises a run without loading a scorer, so a stored spec has to know this one.
    found.remove(("benchmarks.py", "self.primary.rule.name != 'none'"))
    assert found == [], "Ask the scorer protocol, or `traits_of`, instead."
