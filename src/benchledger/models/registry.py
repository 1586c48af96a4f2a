"""From a model's id to the code that reaches it."""

from benchledger.domain.models import ModelSpec
from benchledger.domain.responses import Request, Response
from benchledger.models.base import Model
from benchledger.models.keys import Scrubber, expand_variables, refuse_model_keys


def build_model(spec: ModelSpec) -> Model:
    """The model with its version, not yet open. Loads the libraries of its own kind alone."""
    refuse_model_keys(spec)
    return _ScrubbedModel(spec)


class _ScrubbedModel:
    """Gives a model of any kind the values of its `${NAME}`s, and scrubs its replies of keys.

    `spec` and `version`, which are stored, have the parameters as they were written.
    """

    def __init__(self, spec: ModelSpec) -> None:
        parameters = expand_variables(spec.parameters, f"The model {spec.name}")
        self._model = _of_its_kind(spec.model_copy(update={"parameters": parameters}))
        self._scrubber = Scrubber()
        self.spec = spec
        self.version = self._model.version.model_copy(update={"parameters": spec.parameters})
        self.price, self.concurrency = self._model.price, self._model.concurrency

    async def open(self) -> None:
        await self._model.open()

    async def complete(self, request: Request) -> Response:
        return self._scrubber.reply(await self._model.complete(request))

    async def close(self) -> None:
        await self._model.close()


def _of_its_kind(spec: ModelSpec) -> Model:
    if spec.id.startswith("endpoint/"):
        from benchledger.models.endpoint import EndpointModel

        return EndpointModel(spec)
    if spec.id.startswith("python:"):
        from benchledger.models.function import FunctionModel

        return FunctionModel(spec)
    if spec.id.startswith("local/"):
        from benchledger.models.local import LocalModel

        return LocalModel(spec)
    from benchledger.models.provider import ProviderModel

    return ProviderModel(spec)
