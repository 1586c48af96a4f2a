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
    """The answers that the job's model version gave to the same requests in earlier runs.

    Only runs with the same prompt and environment count, and no imported or rescored ones. `before`
    is the id of the run being made, or None to search all runs.
    """

    def __init__(self, source: Reader, job: Job, before: str | None) -> None:
        setting = job.benchmark.prompt_context
        same_setting = {
            (each.benchmark, each.version)
            for each in list_versions(source)
            if each.prompt_context == setting
        }
        self._source, self._request_of = source, setting.reuse_key
        self._entries = cache(partial(read_entries, source))
        newest_first = headers_of_version(source, job.model.version.hash())
        self._runs = [
            header
            for header in dropwhile(lambda each: before not in (None, each.run), newest_first)
            if header.run != before
            and not (header.derived_from or header.imported)
            and (header.benchmark, header.benchmark_version) in same_setting
            # Two services can have the same version, since that leaves out their addresses.
            and (header.model == job.model.spec.name or not job.model.spec.is_http)
        ]
        # Each repeat, and each copy of a request, takes another answer.
        copies: dict[str | None, list[str]] = defaultdict(list)
        for entry in job.benchmark.entries:
            copies[self._request_of(entry)].append(entry.id)
        self._places = {
            item: (request, position, len(ids))
            for request, ids in copies.items()
            for position, item in enumerate(ids)
        }

    def attach_answers(
        self, samples: Sequence[Sample], served: Collection[str | None] = ()
    ) -> list[Sample]:
        """Return the samples, each with the newest stored answer that fits, if there is one.

        An answer fits if its served model is in `served`, which by default holds those of the
        newest run. One stored answer never fills two samples.
        """
        wanted: dict[str | None, int] = defaultdict(int)
        for sample in samples:
            request, rank = self._place(sample)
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
            Sample(sample.item, sample.repeat, *found[place])
            if (place := self._place(sample)) in found and sample.response is None
            else sample
            for sample in samples
        ]

    def _place(self, sample: Sample) -> tuple[str | None, int]:
        """Return the sample's request, and which of the answers to that request it takes."""
        request, position, copies = self._places[sample.item.id]
        return request, sample.repeat * copies + position

    def _newest_first(
        self, wanted: Collection[str | None]
    ) -> Iterator[tuple[str, dict[str, str | None], list[Result]]]:
        """Yield each useful run's id, its requests by item, and the answers it did not reuse.

        The caller may shrink `wanted` between runs.
        """
        seen_any = False
        for header in self._runs:
            entries = self._entries(header.benchmark, header.benchmark_version)
            if not seen_any or any(self._request_of(entry) in wanted for entry in entries):
                results = read_results(self._source, header.run)
                if fresh := [r for r in results if r.answer and r.origin is None]:
                    seen_any = True
                    yield header.run, {e.id: self._request_of(e) for e in entries}, fresh
