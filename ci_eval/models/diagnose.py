"""What can be learnt of a model at no cost: its price, and whether its server answers and takes the key."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit, urlunsplit

from ci_eval.errors import MissingKeyError
from ci_eval.models.base import ModelSpec
from ci_eval.models.http.failures import classify
from ci_eval.models.http.service import ServedSpec, Service, read_key


@dataclass(frozen=True)
class Diagnosis:
    ok: bool
    message: str  # if not ok, with the fix


def describe_price(spec: ModelSpec) -> Diagnosis:
    """Not ok if the price is unknown, which is an error only under `budget.usd`."""
    service = _service(spec)
    if service is None:
        return Diagnosis(True, "as recorded" if spec.settings.get("provider") == "replay" else "free")
    if price := service.price({}):
        return Diagnosis(True, price.description)
    if service.model is None:
        return Diagnosis(True, "what genai-prices lists for each model that the program names")
    return Diagnosis(False, f"genai-prices lists no price for `{service.model}` at {service.url}; give `price`")


def probe(spec: ModelSpec, environ: Mapping[str, str], seconds: float = 10) -> Diagnosis:
    """Asks the server for its list of models, which is never billed."""
    from ci_eval.models.http.transport import HttpTransport, NoReply

    service = _service(spec)
    if service is None:
        return Diagnosis(True, "needs no server")
    try:
        key = read_key(service.options.api_key_env, environ, spec.name)
    except MissingKeyError as error:
        return Diagnosis(False, str(error))
    transport = HttpTransport(service.url, service.headers(key), key, verify=service.verify)
    try:
        response = transport.send(_list_of_models(service), None, seconds)
    except NoReply as error:
        return Diagnosis(False, f"{service.url}: {error}")
    finally:
        transport.close()
    if response.status in (404, 405):
        return Diagnosis(True, f"{service.url} answers, but lists no models, so the key and the model are unchecked")
    if response.status != 200:
        return Diagnosis(
            False, f"{service.url}: {classify(response.status, response.headers, response.body, {}).message}"
        )
    listed = response.body.get("data") if isinstance(response.body, dict) else None
    names = [str(each.get("id")) for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    if service.model and names and service.model not in names:
        # Not a fault: aliases go unlisted, and a server with one model ignores the name.
        shown = ", ".join(name[:60] for name in names[:5])
        return Diagnosis(True, f"{service.url} answers, but `{service.model}` is not in its list ({shown})")
    return Diagnosis(True, f"{service.url} answers")


def _service(spec: ModelSpec) -> Service | None:
    return spec.service if isinstance(spec, ServedSpec) else None


def _list_of_models(service: Service) -> str:
    if service.client == "openai":
        return service.route("/models")
    parts = urlsplit(service.url)
    root = parts.path.rstrip("/").partition("/v1")[0].removesuffix("/generate").removesuffix("/api")
    return urlunsplit(parts._replace(path=f"{root}/v1/models"))
