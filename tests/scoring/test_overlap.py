import numpy as np
import pytest
import sacrebleu

from benchledger.domain.items import Item
from benchledger.domain.responses import Response
from benchledger.scoring.base import ScoringError
from benchledger.scoring.registry import build_scorer
from benchledger.scoring.summed_metrics import SummedRows

TARGETS = ["The cat sat on the mat, and purred.", "A cat was sitting on the mat."]
ANSWER = "The cat was sitting on a mat and purred."
CHINESE = "今天的天气非常好，我们去公园散步吧。"
JAPANESE = "今日はとても天気がいいので、公園を散歩しましょう。"


def corpus_figure(name, answers, targets):
    items = [Item(input="q", target=each) for each in targets]
    scorer = build_scorer(name).for_items(items)
    scores = [scorer.score(i, Response(text=a)) for i, a in zip(items, answers, strict=True)]
    rows = SummedRows(scorer.summed_metric, [s.statistics[f"corpus_{name}"] for s in scores])
    return 100 * rows(np.ones((1, len(items))), np.ones(len(items)))[0]


@pytest.mark.parametrize("name", ["bleu", "chrf"])
def test_an_answer_gets_the_sentence_score_against_all_its_targets(score, name):
    wanted = getattr(sacrebleu, f"sentence_{name}")(ANSWER, TARGETS).score
    assert 100 * score(name, ANSWER, TARGETS).value == pytest.approx(wanted)


@pytest.mark.parametrize("name", ["bleu", "chrf", "rouge_l"])
@pytest.mark.parametrize("text", [TARGETS[0], "Yes", "Привет, мир", CHINESE, JAPANESE])
def test_the_target_itself_gets_exactly_one_and_a_blank_nothing(score, name, text):
    assert score(name, f"<think>Hmm.</think>{text}", text).value == 1
    assert score(name, " ", text).unreadable


@pytest.mark.parametrize("name", ["bleu", "chrf"])
def test_the_corpus_figure_is_sacrebleus_on_random_texts_with_empty_answers(name):
    random = np.random.default_rng(1)

    def texts(count, shortest, longest):
        lengths = random.integers(shortest, longest, count)
        return [" ".join(random.choice(["a", "be", "sea", "d", "e."], n)) for n in lengths]

    for count, longest in [(1, 3), (1, 6), (2, 4), (3, 6), (30, 15)] * 8:
        answers, references = texts(count, 0, longest), [texts(count, 1, longest) for _ in "ab"]
        wanted = getattr(sacrebleu, f"corpus_{name}")(answers, references).score
        assert corpus_figure(name, answers, zip(*references, strict=True)) == pytest.approx(wanted)


@pytest.mark.parametrize(("text", "tokenizer"), [(CHINESE, "zh"), (JAPANESE, "char")])
def test_bleu_splits_unspaced_scripts_as_sacrebleu_does_for_them(score, text, tokenizer):
    answers, targets = [text[2:], text[:-3], "v1.2, “OK”"], [text, text, "v1.2 “OK”"]
    wanted = sacrebleu.corpus_bleu(answers, [targets], tokenize=tokenizer).score
    assert corpus_figure("bleu", answers, targets) == pytest.approx(wanted)
    assert score("bleu", text[2:], text).value > 0.8
    assert score("bleu", text[2:], text, tokenize="13a").value == 0


def test_a_chinese_name_does_not_change_the_tokenizer_of_other_text():
    items = [Item(input="q", target="The city of Beijing (北京) is the capital.")]
    assert build_scorer("bleu").for_items(items).spec.arguments == {}


def test_rouge_l_is_rouge_scores_own_on_ascii(score):
    from rouge_score.rouge_scorer import RougeScorer

    for answer in (ANSWER, "the CAT's mat_2, 3.5 -- sat", "?!"):
        wanted = RougeScorer(["rougeL"]).score_multi(TARGETS, answer)["rougeL"].fmeasure
        assert score("rouge_l", answer, TARGETS).value == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("answer", "target", "wanted"),
    [
        ("кошка спит", "собака спит", 0.5),
        ("schön", "schün", 0),
        ("Scho\u0308n", "schön", 1),
        ("天气好", "天气坏", 2 / 3),
        ("हिन्दी भाषा", "हिन्दी किताब", 0.5),
    ],
)
def test_rouge_l_keeps_the_letters_of_every_script(score, answer, target, wanted):
    assert score("rouge_l", answer, target).value == pytest.approx(wanted)


def test_rouge_l_refuses_a_target_without_words_and_texts_too_long_to_compare(score):
    assert "has no words" in build_scorer("rouge_l").validate_item(Item(input="q", target="?!"))
    with pytest.raises(ScoringError, match="answer of 20,000 words"):
        score("rouge_l", "word " * 20_000, "word " * 1000)
