"""Finds stored answers that can stand in for fresh ones."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial
from itertools import dropwhile

from benchledger.domain.responses import Response
from benchledger.domain.runs import Result
from benchledger.running.executor import Sample
from benchledger.running.job import Job
from benchledger.storage.results import read_responses, read_results
from benchledger.storage.runs import headers_of_version
from benchledger.storage.store import Reader
from benchledger.storage.versions import list_versions, read_entries


class ResponseCache:
    """What the job's model version answered, in the same setting, in the runs `before` a run."""

    def __init__(self, source: Reader, job: Job, before: str | None) -> None:
        setting = job.benchmark.setting
        framed_alike = {
            (each.benchmark, each.version)
            for each in list_versions(source)
            if each.setting == setting
        }
        self._source, self._asked = source, setting.asked
        self._entries = cache(partial(read_entries, source))
        newest_first = headers_of_version(source, job.model.version.hash())
        self._runs = [
            header
            for header in dropwhile(lambda each: before not in (None, each.run), newest_first)
            if header.run != before
            and not (header.derived_from or header.imported)
            and (header.benchmark, header.benchmark_version) in framed_alike
        ]
        # Each repeat, and each copy of a request, takes another answer.
        copies: dict[str | None, list[str]] = defaultdict(list)
        for entry in job.benchmark.entries:
            copies[self._asked(entry)].append(entry.id)
        self._places = {
            item: (request, position, len(ids))
            for request, ids in copies.items()
            for position, item in enumerate(ids)
        }

    def offer(self, slots: Sequence[Sample], served: Collection[str | None] = ()) -> list[Sample]:
        """The slots, each with the newest stored answer that fits, if there is one.

        An answer fits if one of `served` gave it. By default, those are the last seen.
        """
        wanted: dict[str | None, int] = defaultdict(int)
        for slot in slots:
            request, rank = self._place(slot)
            wanted[request] = max(wanted[request], rank + 1)
        found: dict[tuple[str | None, int], tuple[Response, str]] = {}
        counts: dict[str | None, int] = defaultdict(int)
        for run, requests, results in self._newest_first(wanted):
            served = served or {result.served_model for result in results}
            fitting = [
                r for r in results if r.served_model in served and requests[r.item] in wanted
            ]
            for result, response in zip(
                fitting, read_responses(self._source, fitting), strict=True
            ):
                request = requests[result.item]
                if response and request in wanted:
                    found[request, counts[request]] = response, run
                    counts[request] += 1
                    if counts[request] == wanted[request]:
                        del wanted[request]
        return [
            Sample(slot.item, slot.repeat, *found[place])
            if (place := self._place(slot)) in found and slot.response is None
            else slot
            for slot in slots
        ]

    def _place(self, slot: Sample) -> tuple[str | None, int]:
        request, position, copies = self._places[slot.item.id]
        return request, slot.repeat * copies + position

    def _newest_first(
        self, wanted: Collection[str | None]
    ) -> Iterator[tuple[str, dict[str, str | None], list[Result]]]:
        """Runs with their requests by item, and their fresh answers. `wanted` may shrink."""
        seen_any = False
        for header in self._runs:
            entries = self._entries(header.benchmark, header.benchmark_version)
            if not seen_any or any(self._asked(entry) in wanted for entry in entries):
                results = read_results(self._source, header.run)
                if fresh := [r for r in results if r.answer and r.origin is None]:
                    seen_any = True
                    yield header.run, {e.id: self._asked(e) for e in entries}, fresh
