"""What one model's calls can cost at most, and what they did cost."""

from json import dumps

from benchledger.domain.models import ModelSpec, Price
from benchledger.domain.responses import Request, Response
from benchledger.domain.spending import Billed, Usage
from benchledger.llm.base import Model
from benchledger.llm.chat import chat_fields

_FREE = Price(input=0, output=0)
_HEADROOM = 2
"""Without `max_tokens`, an answer is taken to be at most this many times the longest so far."""


def output_limit(spec: ModelSpec) -> int | None:
    limits = (spec.parameters.get(name) for name in ("max_completion_tokens", "max_tokens"))
    return next((limit for limit in limits if isinstance(limit, int)), None)


def request_bytes(request: Request) -> int:
    """No token is shorter than a byte, and the JSON around the text stands for a chat template."""
    return len(dumps(chat_fields(request), ensure_ascii=False).encode())


def reported(response: Response) -> Billed:
    return Billed(response.input_tokens, response.output_tokens, response.cost_usd)


class CostMeter:
    """Learns from answers, since an application or a server may add to a prompt out of sight."""

    def __init__(self, model: Model) -> None:
        self._price = model.price or _FREE
        self._limit = output_limit(model.spec)
        self._hidden_input = 0
        self._longest_output = 0
        self._highest_cost = 0.0
        self._answers = 0
        self.in_flight = 0

    @property
    def is_sure(self) -> bool:
        """Enough answers were seen to trust `worst_case` for one more call in flight."""
        return self.in_flight <= self._answers or bool(self._limit and self._answers)

    def worst_case(self, request: Request, largest_known: Usage) -> Usage:
        """`largest_known` is the size of earlier calls, which is all there is to go by at first."""
        asked = request_bytes(request) + self._hidden_input
        said = max(self._limit or _HEADROOM * self._longest_output, self._longest_output, 1)
        usd = self._highest_cost
        if not self._answers:
            said = max(said, largest_known.tokens - (asked if self._limit else 0))
            usd = max(usd, 0 if self._price == _FREE else largest_known.usd)
        return Usage(max(self._price.of(asked, said), usd), asked + said)

    def charge(self, request: Request, response: Response) -> Usage:
        """What the response reports, and for the rest the most that its texts could have taken."""
        said = response.output_tokens
        if said is None:
            texts = (response.text, response.reasoning, response.tool_calls_json())
            said = sum(len(text.encode()) for text in texts if text)
            said = min(said, self._limit or said)
        self._answers += 1
        return self.charge_attempt(request, reported(response)._replace(output_tokens=said))

    def charge_attempt(self, request: Request, billed: Billed) -> Usage:
        """What the server reports for an attempt, whether or not it led to an answer."""
        size = request_bytes(request)
        asked = size if billed.input_tokens is None else billed.input_tokens
        said = billed.output_tokens or 0
        cost = self._price.of(asked, said) if billed.cost_usd is None else billed.cost_usd
        if self._limit and said > self._limit:
            self._limit = None  # This server bills reasoning beyond `max_tokens`.
        self._hidden_input = max(self._hidden_input, asked - size)
        self._longest_output = max(self._longest_output, said)
        self._highest_cost = max(self._highest_cost, cost)
        return Usage(cost, asked + said)
