"""The `sql` scorer, which accepts a query that returns what a reference query does.

docs/reference/scorers.md#sql states the rules.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from benchledger.domain.benchmarks import ScorerSettings, ScorerSpec
from benchledger.domain.errors import InputError, format_list, suggestion
from benchledger.domain.items import Item
from benchledger.domain.responses import Response, Score
from benchledger.domain.values import FrozenModel, Text, validate_as
from benchledger.llm.threads import in_thread
from benchledger.scoring.base import (
    HOW_TO_RENEW,
    UNREADABLE,
    Ask,
    Builder,
    DatasetNeeds,
    Scorer,
    ScoringError,
    Traits,
    shorten,
    targets,
)
from benchledger.scoring.sql.comparison import ExpectedResult, difference, run_reference
from benchledger.scoring.sql.locating import find_databases
from benchledger.scoring.sql.sandbox import (
    QueryError,
    QueryResult,
    QuerySource,
    SqlDatabase,
    UnusableDatabaseError,
    databases_in,
    read_database,
)
from benchledger.scoring.sql.syntax import extract_sql, split_statements
from benchledger.scoring.sql.worker import MAX_STEPS
from benchledger.scoring.thinking import without_thinking

SINGLE_DATABASE = "database"
"""The name of a database that is not one of a folder's."""

_CLOCK = re.compile(r"""['"]now['"]|\bcurrent_(?:date|time)|\b(?:date|time)\w*\(\s*\)""", re.I)
_PROMPT = "{{ input }}\n\nAnswer with one SQLite query."
_LARGEST_CACHED = 20_000
_ROWS_SHOWN = 3


class SqlRules(FrozenModel):
    """The arguments that can change a score, and so are hashed into the benchmark version."""

    script: Text | None = None
    database_column: Text | None = None
    absolute_tolerance: float = Field(default=0, ge=0, allow_inf_nan=False)
    extra_columns: bool = False
    allow_empty: bool = False
    max_steps: int = Field(default=MAX_STEPS, ge=100_000, le=10**12)


class SqlSettings(SqlRules):
    """All the scorer's arguments. The version covers a database's content, and not its path."""

    database: Text | None = None
    show_schema: bool = True


def open_databases(settings: SqlSettings, folder: Path) -> dict[str, SqlDatabase]:
    """Returns the databases that the settings name, by their names."""
    if (settings.database is None) == (settings.script is None):
        raise InputError(
            "The sql scorer needs either a database or a script. In benchledger.yaml, write "
            "scorer: {name: sql, database: shop.db}"
        )
    if settings.script is not None:
        return {SINGLE_DATABASE: SqlDatabase(QuerySource.of_script(settings.script))}
    paths = _database_paths(settings, _location(settings, folder))
    return {name: read_database(path) for name, path in paths.items()}


class _RecordedDatabases:
    """The databases of a stored spec, looked for at its path and then by their content."""

    def __init__(self, spec: ScorerSpec, folder: Path) -> None:
        arguments: dict[str, Any] = spec.arguments | spec.access
        self.hashes: dict[str, str] = arguments.pop("contents", {})
        self.settings = settings = validate_as(SqlSettings, arguments, "The stored sql scorer")
        self._folder, self._location = folder, _location(settings, folder)
        paths = {}
        if settings.database is not None:
            single = {SINGLE_DATABASE: self._location}
            paths = databases_in(self._location) if settings.database_column else single
        present = {
            n: read_database(p) for n, p in paths.items() if n in self.hashes and p.is_file()
        }
        self.found = {n: db for n, db in present.items() if db.source.hash == self.hashes[n]}
        if lacking := {n: each for n, each in self.hashes.items() if n not in self.found}:
            self.found |= find_databases(lacking, folder)
        self.changed = {n: db for n, db in present.items() if n not in self.found}
        self.missing = [n for n in self.hashes if n not in self.found and n not in present]

    def error(self, names: Iterable[str], problem: str, other_way: str = "") -> InputError:
        place = f" {self._location}" if self.settings.database is not None else ""
        what = f" {format_list(names)}{place and ' in' + place}"
        return InputError(
            f"The database{what if self.settings.database_column else place} {problem}, and this "
            "benchmark version was made with it. Restore it, or put a copy of it anywhere in "
            f"{self._folder}, where it is found by its content.{other_way}"
        )


def _location(settings: SqlSettings, folder: Path) -> Path:
    return folder / Path(settings.database or "").expanduser()


def _database_paths(settings: SqlSettings, location: Path) -> dict[str, Path]:
    if not settings.database_column:
        if location.is_dir():
            raise InputError(
                f"{location} is a folder. Name a database in it, or the dataset's column that "
                "names each item's: scorer: {name: sql, database: FOLDER, database_column: db_id}"
            )
        return {SINGLE_DATABASE: location}
    if paths := databases_in(location):
        return paths
    raise InputError(
        f"With database_column, database should be a folder of .sqlite, .db or .sql files, and "
        f"{location} is not. Check the name and the folder."
    )


class Sql(Scorer):
    """Runs the answer's query and the item's reference queries, and compares their results."""

    name = "sql"
    revision = 2
    traits = Traits(needs="databases")

    def __init__(self, settings: SqlSettings, databases: Mapping[str, SqlDatabase]) -> None:
        self.settings, self._databases = settings, databases
        self._reference_cache: dict[tuple[str, str], ExpectedResult] = {}

    @classmethod
    def build(cls, settings: ScorerSettings, builder: Builder) -> Self:
        own = validate_as(SqlSettings, settings.arguments, "The sql scorer")
        return cls(own, open_databases(own, builder.folder))

    @classmethod
    def rebuild(cls, spec: ScorerSpec, builder: Builder) -> Self:
        recorded = _RecordedDatabases(spec, builder.folder)
        if not recorded.hashes:
            return cls(recorded.settings, open_databases(recorded.settings, builder.folder))
        if recorded.missing:
            raise recorded.error(recorded.missing, "is missing")
        if recorded.changed:
            raise recorded.error(recorded.changed, "has changed", f" Or {HOW_TO_RENEW}.")
        return cls(recorded.settings, recorded.found)

    @classmethod
    def renew(cls, spec: ScorerSpec, builder: Builder, items: Sequence[Item]) -> ScorerSpec:
        """Takes a database with other rows, but not one whose tables the items would misstate."""
        recorded = _RecordedDatabases(spec, builder.folder)
        if not (recorded.missing or recorded.changed):
            return spec
        today = cls(recorded.settings, recorded.found | recorded.changed)
        used = {today._database_name(item) for item in items}
        if missing := [name for name in recorded.missing if name in used]:
            raise recorded.error(missing, "is missing")
        for item in items:
            name, shown = today._database_name(item), item.context or ""
            database = recorded.changed.get(name)
            if database and shown.startswith("CREATE ") and shown != database.schema:
                way = " Or run its dataset again, and compact that anew if it was compacted."
                raise recorded.error([name], "has other tables than the questions show", way)
        return today.spec

    @cached_property
    def spec(self) -> ScorerSpec:
        access = self.settings.model_dump(exclude_defaults=True)
        arguments = {key: access.pop(key) for key in SqlRules.model_fields if key in access}
        if self.settings.script is None:
            arguments["contents"] = {name: db.source.hash for name, db in self._databases.items()}
        return ScorerSpec(
            name=self.name, revision=self.revision, arguments=arguments, access=access
        )

    @property
    def dataset_needs(self) -> DatasetNeeds:
        column = self.settings.database_column
        return DatasetNeeds(frozenset([column] if column else []), _PROMPT, self.with_schema)

    def with_schema(self, item: Item) -> Item:
        """Returns the item with its database's schema as its context, unless it has a context.

        An item that names no known database stays as it is, and `validate_item` refuses it later.
        """
        database = self._databases.get(self._database_name(item))
        if item.context or not database or not self.settings.show_schema:
            return item
        return item.model_copy(update={"context": database.schema})

    def answer_format(self, items: Sequence[Item]) -> str:
        return "End your reply with the query, in a code block that starts with ```sql."

    def validate_item(self, item: Item) -> str | None:
        try:
            self._run_references(item)
        except ScoringError as error:
            return str(error)
        return None

    def reference(self, item: Item) -> str | None:
        try:
            query = next(iter(self._run_references(item)))
        except ScoringError:
            return None
        return f"```sql\n{query}\n```"

    async def grade(self, item: Item, response: Response, ask: Ask) -> Score:
        return await in_thread(partial(self.score, item, response))

    def score(self, item: Item, response: Response) -> Score:
        accepted = self._run_references(item)
        sql = extract_sql(without_thinking(response.text))
        if sql is None:
            return UNREADABLE
        extracted = shorten(" ".join(sql.split()))
        try:
            result = self._run(item, sql)
        except QueryError as error:
            reason = f"The query failed: {shorten(str(error))}"
            return Score(
                value=0, extracted=extracted, failure_mode="sql_error", details={"reason": reason}
            )
        mismatches = [self._find_mismatch(expected, result) for expected in accepted.values()]
        first = next(iter(accepted.values()))
        if None in mismatches:
            note = {"reason": "The reference returns nothing, nor does this query."}
            return Score(value=1, extracted=extracted, details=note if first.is_empty else {})
        shown = {"returned": _preview(result), "expected": _preview(first.result)}
        return Score(value=0, extracted=extracted, details={"reason": mismatches[0], **shown})

    def _run(self, item: Item, sql: str) -> QueryResult:
        query, *more = split_statements(sql)
        if more:
            raise QueryError("there are several statements, and one is allowed")
        try:
            return self._database(item).run(query, self.settings.max_steps)
        except UnusableDatabaseError as error:
            raise ScoringError(f"its database cannot be loaded: {error}") from None

    def _find_mismatch(self, expected: ExpectedResult, result: QueryResult) -> str | None:
        """Returns the reason why `result` is wrong by this reference, or None if it is right."""
        rules = self.settings
        mismatch = difference(expected, result, rules.absolute_tolerance, rules.extra_columns)
        read = result.tables & expected.result.tables if expected.is_empty else result.tables
        if not mismatch and expected.result.tables and not read:
            return "It reads none of the reference's tables, so it is right only by chance."
        return mismatch

    def _run_references(self, item: Item) -> dict[str, ExpectedResult]:
        """Runs the item's reference queries, and returns what each of them accepts.

        Several targets, or several statements in one, are alternatives. A reference that returns no
        rows or only NULLs is passed over, unless all do and `allow_empty` is set. Raises
        `ScoringError`, worded as `validate_item` words a reason.
        """
        texts = ((each.startswith("```") and extract_sql(each)) or each for each in targets(item))
        queries = [query for text in texts for query in split_statements(text)]
        if not queries:
            raise ScoringError("it has no reference query, and the sql scorer needs one")
        every = {query: self._expected_result(item, query) for query in queries}
        non_empty = {query: each for query, each in every.items() if not each.is_empty}
        if not non_empty and not self.settings.allow_empty:
            raise ScoringError(
                "its reference returns nothing, as many wrong queries do. Add rows to the "
                "database, or accept that with the scorer's allow_empty: true"
            )
        return non_empty or every

    def _expected_result(self, item: Item, query: str) -> ExpectedResult:
        key = self._database_name(item), query
        if cached := self._reference_cache.get(key):
            return cached
        try:
            expected = run_reference(query, partial(self._run, item))
        except QueryError as error:
            advice = ". Raise the scorer's max_steps" if str(error).endswith(" steps") else ""
            raise ScoringError(f"its reference `{shorten(query)}` fails: {error}{advice}") from None
        # A reference that reads the clock is not cached: it must run together with the answer.
        if not _CLOCK.search(query) and len(repr(expected.ties)) <= _LARGEST_CACHED:
            self._reference_cache[key] = expected
        return expected

    def _database_name(self, item: Item) -> str:
        column = self.settings.database_column
        return item.variables.get(column, "").strip() if column else SINGLE_DATABASE

    def _database(self, item: Item) -> SqlDatabase:
        name = self._database_name(item)
        if name not in self._databases:
            problem = (
                f"there is no database {name} in {self.settings.database}"
                if name
                else f"its {self.settings.database_column} is empty"
            )
            raise ScoringError(f"{problem}. {suggestion(name, self._databases)}")
        return self._databases[name]


def _preview(result: QueryResult) -> list[str]:
    return [
        shorten(" | ".join("NULL" if cell is None else shorten(str(cell)) for cell in row))
        for row in result.rows[:_ROWS_SHOWN]
    ]
