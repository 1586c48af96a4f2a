"""The metrics of a whole run against sacreBLEU and scikit-learn, and their tests' error rates."""

import argparse
import json
import logging
import subprocess
import sys
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchledger.domain.items import Item
from benchledger.domain.responses import Response
from benchledger.scoring.registry import build_scorer
from benchledger.scoring.results_function import FunctionRows
from benchledger.scoring.summed_metrics import CORPUS_BLEU, CORPUS_CHRF, MACRO_F1, SummedRows
from benchledger.stats.resampling import ItemRows, bootstrap_interval, metric_value, resampled_test
from perf.class_accuracy import banking77, predictions
from perf.scorer_accuracy import rows

SIZES = (20, 100, 500)
REPLAY = """
import json
REPLIES = json.load(open("replies.json"))
def answer(prompt): return REPLIES[int(prompt)]
"""
BALANCED_ACCURACY = """
import numpy as np
def balanced(results):
    _, classes = np.unique(results["target"].to_numpy(), return_inverse=True)
    return (np.bincount(classes, results["score"].to_numpy()) / np.bincount(classes)).mean()
"""
rng = np.random.default_rng(0)


def translations(data):
    """WMT23's references, and each system's translations."""
    found = list(rows(data / "answers/wmt23_en_de.jsonl.gz"))
    outputs = {name: [row["outputs"][name] for row in found] for name in found[0]["outputs"]}
    return [row["reference"] for row in found], outputs


def statistics(metric, targets, answers):
    scorer = build_scorer(metric.name.removeprefix("corpus_"))
    return [
        scorer.score(Item(input="q", target=target), Response(text=answer)).statistics[metric.name]
        for target, answer in zip(targets, answers, strict=True)
    ]


def layout(count, before=1, after=1, group=1):
    return [ItemRows(before, after, 1, n // group) for n in range(count)]


def wmt(options):
    from sacrebleu.metrics import BLEU, CHRF
    from sacrebleu.significance import PairedTest

    logging.disable(logging.WARNING)
    targets, outputs = translations(options.data)
    systems = list(outputs.items())
    for metric, theirs in ((CORPUS_BLEU, BLEU), (CORPUS_CHRF, CHRF)):
        counts = {name: statistics(metric, targets, answers) for name, answers in systems}
        library, errors, their_p = theirs(references=[targets]), [], {}
        for index, (name, answers) in enumerate(systems):
            ours = 100 * metric_value(SummedRows(metric, counts[name]), layout(len(targets), 0))
            errors.append(abs(ours - library.corpus_score(answers, None).score))
            print(f"  {name}: {metric.name} {ours:.2f}", flush=True)
            if later := systems[index + 1 :]:
                _, table = PairedTest(systems[index:], {"metric": library}, None, test_type="ar")()
                results = list(table.values())[1][1:]
                their_p |= {(name, b): r.p_value for (b, _), r in zip(later, results, strict=True)}
        verdicts = []
        for a, b in combinations(outputs, 2):
            both = [each for pair in zip(counts[a], counts[b], strict=True) for each in pair]
            test = resampled_test(SummedRows(metric, both), layout(len(targets)))
            # sacreBLEU's test is two-sided.
            verdicts.append((2 * min(test.p_value, test.p_value_of_rise), their_p[a, b]))
        ours, their = np.array(verdicts).T
        agree, clear = (ours <= 0.05) == (their <= 0.05), (their < 0.01) | (their > 0.2)
        print(
            f"{metric.name}: at most {max(errors):.0e} points from sacreBLEU's. At 5%, "
            f"{agree.sum()} of {len(agree)} verdicts agree, and {agree[clear].sum()} of the "
            f"{clear.sum()} with its p below 0.01 or above 0.2."
        )
        print(f"  The p-values of the others, ours first: {np.array(verdicts)[~agree].tolist()}")


def command(folder, *arguments):
    words = [sys.executable, "-m", "benchledger", *arguments]
    return subprocess.run(words, cwd=folder, capture_output=True, text=True)


def gated(targets, baseline, candidate, metrics):
    """Runs and gates two classifiers with the command, and returns the runs and the outcome."""
    with TemporaryDirectory() as name:
        folder, runs = Path(name), []
        lines = (json.dumps({"input": str(n), "target": each}) for n, each in enumerate(targets))
        (folder / "items.jsonl").write_text("\n".join(lines))
        (folder / "replay.py").write_text(REPLAY)
        benchmark = {"dataset": "items.jsonl", "scorer": "label", "gate": {"metrics": metrics}}
        project = {"models": {"m": {"id": "python:replay:answer"}}, "benchmarks": {"b": benchmark}}
        (folder / "benchledger.yaml").write_text(json.dumps(project))
        for replies in (baseline, candidate):
            (folder / "replies.json").write_text(json.dumps(replies))
            runs.append(json.loads(command(folder, "run", "b", "--model", "m", "--json").stdout))
        return runs, command(folder, "gate", runs[1]["run"], "--baseline", runs[0]["run"])


def banking(options):
    from sklearn.metrics import f1_score

    train, test = banking77(options.data, "train"), banking77(options.data, "test")
    classes, sizes = np.unique([item.target[0] for item in train], return_counts=True)
    small = set(classes[sizes.argsort(kind="stable")[:6]])
    whole = np.array(predictions(train, test))
    lacking = np.array(predictions([each for each in train if each.target[0] not in small], test))
    targets = np.array([item.target[0] for item in test])
    is_small = np.isin(targets, list(small))
    # Each of the six keeps 3 of its 40 items, so that accuracy hardly moves.
    rare = [rng.choice(np.flatnonzero(targets == name), 3, replace=False) for name in sorted(small)]
    imbalanced = np.concatenate([np.flatnonzero(~is_small), *rare])
    for title, kept in (("The test file", slice(None)), ("Imbalanced", imbalanced)):
        wanted, *replies = (each[kept].tolist() for each in (targets, whole, lacking))
        for metrics in ([], ["macro_f1"]):
            runs, gate = gated(wanted, *replies, metrics)
            print(f"{title}, gating {metrics}: exit code {gate.returncode}")
        print(gate.stdout, gate.stderr)
        for run, given in zip(runs, replies, strict=True):
            ours, theirs = run["metrics"]["macro_f1"], f1_score(wanted, given, average="macro")
            print(f"  accuracy {run['score']:.4f}, macro_f1 {ours:.6f}, scikit-learn {theirs:.6f}")


class Population:
    """Items with several answers each, of which a noisy model gives one at random.

    The last answer is a worse model's, and is not among those.
    """

    def __init__(self, answers, make_metric):
        self.answers, self.make_metric = answers, make_metric
        usual, worse = [a for each in answers for a in each[:-1]], [each[-1] for each in answers]
        self.value = metric_value(make_metric(usual), layout(len(usual), 0))
        self.drop = metric_value(make_metric(worse), layout(len(worse), 0)) - self.value

    def sample(self, size, repeats, group=1, worse=False):
        """A group is one item several times over: the worst case of dependence."""
        items = rng.integers(len(self.answers), size=size // group)
        picks = rng.integers(len(self.answers[0]) - 1, size=(len(items), repeats))
        picks[:, -1] = -1 if worse else picks[:, -1]
        drawn = zip(items.repeat(group), picks.repeat(group, axis=0), strict=True)
        return self.make_metric([self.answers[item][n] for item, some in drawn for n in some])

    def false_alarm(self, size, before=1, after=1, group=1):
        metric = self.sample(size, before + after, group)
        return resampled_test(metric, layout(size, before, after, group)).p_value

    def covers_value(self, size):
        metric, items = self.sample(size, 1), layout(size, 0)
        low, high = bootstrap_interval(metric, items, metric_value(metric, items))
        return low <= self.value <= high

    def covers_drop(self, size):
        low, high = resampled_test(self.sample(size, 2, worse=True), layout(size)).interval(0.05)
        return low <= self.drop <= high


def populations(options, folder):
    train, test = banking77(options.data, "train"), banking77(options.data, "test")
    shares = (0.4, 0.4, 0.4, 0.4, 0.15)
    given = [predictions([e for e in train if rng.random() < share], test) for share in shares]
    pairs = [[[item.target[0], each[n]] for each in given] for n, item in enumerate(test)]
    yield "macro_f1", Population(pairs, lambda some: SummedRows(MACRO_F1, some))
    # Merging the intents makes four classes, with 55, 15, 5 and 2 of them.
    intents = sorted({item.target[0] for item in test})
    merged = dict(zip(intents, "a" * 55 + "b" * 15 + "c" * 5 + "d" * 2, strict=True))
    uneven = [[[merged[a], merged[b]] for a, b in each] for each in pairs]
    yield "uneven_macro_f1", Population(uneven, lambda some: SummedRows(MACRO_F1, some))
    targets, outputs = translations(options.data)
    systems = ("GPT4-5shot", "ONLINE-A", "ONLINE-B", "ONLINE-W", "ONLINE-M")
    for metric in (CORPUS_BLEU, CORPUS_CHRF):
        counts = list(zip(*(statistics(metric, targets, outputs[s]) for s in systems), strict=True))
        yield metric.name, Population(counts, lambda some, m=metric: SummedRows(m, some))
    (folder / "own.py").write_text(BALANCED_ACCURACY)
    function = build_scorer("python:own:balanced", {"timeout": 600}, folder)
    table = [[{"target": a, "score": a == b, "repeat": 0} for a, b in each] for each in pairs]
    yield "function", Population(table, lambda some: FunctionRows(function, some))


def rates(options):
    settings = {
        "plain": {},
        "5 runs pooled": {"before": 5},
        "3 repeats, groups of 4": {"before": 3, "after": 3, "group": 4},
    }
    print("| Metric | Measure | " + " | ".join(f"{n} items" for n in SIZES) + " |")
    with TemporaryDirectory() as folder:
        for name, population in populations(options, Path(folder)):
            if options.metrics and name not in options.metrics:
                continue
            every, trials = [], range(options.trials // (3 if name == "function" else 1))
            for title, setting in settings.items():
                found = [[population.false_alarm(n, **setting) for _ in trials] for n in SIZES]
                every += found
                cells = " | ".join(f"{each:.1%}" for each in np.mean(np.array(found) <= 0.05, 1))
                print(f"| {name} | False alarms at 5%, {title} | {cells} |", flush=True)
            for title, covers in (
                ("95% interval of a run", population.covers_value),
                ("90% interval of a change", population.covers_drop),
            ):
                cells = " | ".join(f"{np.mean([covers(n) for _ in trials]):.1%}" for n in SIZES)
                print(f"| {name} | Coverage, {title} | {cells} |", flush=True)
            for alpha in (0.05, 0.0125, 0.0005):
                print(f"  at {alpha}: {np.sum(np.array(every) <= alpha)} of {np.size(every):,}")


def main():
    parts = {"wmt": wmt, "banking": banking, "rates": rates}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds answers/ and datasets/")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--metrics", nargs="+", help="the metrics whose error rates to simulate")
    parser.add_argument("--trials", type=int, default=240, help="a third of them for a function")
    options = parser.parse_args()
    for name in options.only:
        parts[name](options)


if __name__ == "__main__":
    main()
