"""How the sql scorer rates Defog's references: for their own question, reworded, and swapped."""

import argparse
import csv
import time
from pathlib import Path

from benchledger.domain.items import Item
from benchledger.domain.responses import Response
from benchledger.scoring.registry import build_scorer
from benchledger.scoring.sql.syntax import split_statements

RUNAWAY = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


def defog(folder):
    with (folder / "questions.csv").open(encoding="utf-8", newline="") as file:
        return [
            Item(input=row["question"], target=row["query"], variables={"db": row["db_name"]})
            for row in csv.DictReader(file)
        ]


def answers(items):
    """For each kind of answer, pairs of an item and a text."""
    queries = [(item, split_statements(item.target[0])) for item in items]
    every = [(item, query) for item, own in queries for query in own]
    return {
        "The first reference": [(item, own[0]) for item, own in queries],
        "Every accepted alternative": every,
        "The same, fenced in prose": [(i, f"Try:\n```sql\n{q};\n```\nDone.") for i, q in every],
        "The same, bare in prose": [(i, f"Here it is: {q}\n\nThat's all.") for i, q in every],
        "Every other question's first reference, on the same database": [
            (item, theirs[0])
            for item in items
            for other, theirs in queries
            if other is not item and other.variables == item.variables
        ],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds datasets/defog_sql")
    parser.add_argument("--list", action="store_true", help="list the surprises")
    options = parser.parse_args()
    folder = options.data / "datasets/defog_sql"
    scorer = build_scorer("sql", {"database": ".", "database_column": "db"}, folder)
    items = defog(folder)
    for item in items:
        if problem := scorer.validate_item(item):
            print(f"Refused: {item.question} {problem}")
    items = [item for item in items if not scorer.validate_item(item)]
    print("| Answers | Full marks |\n|---|---|")
    for kind, pairs in answers(items).items():
        right = [scorer.score(item, Response(text=text)).value for item, text in pairs]
        print(f"| {kind} | {sum(right):,.0f} of {len(right):,} ({sum(right) / len(right):.1%}) |")
        for (item, text), value in zip(pairs, right, strict=True):
            if options.list and value != round(sum(right) / len(right)):
                print(f"  {item.question}\n    {text}")
    for sql in (RUNAWAY, "DROP TABLE author"):
        start = time.perf_counter()
        score = scorer.score(items[0], Response(text=sql))
        print(f"{sql[:24]}: {score.failure_mode} in {time.perf_counter() - start:.3f} s")


if __name__ == "__main__":
    main()
