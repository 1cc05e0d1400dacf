"""Turns tests into unit vectors, so that the cosine of two says how alike they are."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from pydantic import Field, model_validator

from ci_eval.cache import digest
from ci_eval.config.section import Options
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError, ProviderError
from ci_eval.models.base import ModelSpec
from ci_eval.models.sample_id import SampleId
from ci_eval.parts import fingerprint

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Vectors = NDArray[np.float32]

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
LEXICAL = "lexical"
_MAX_TOKENS = 256
_MAX_CHARACTERS = 8000
_MAX_REMEMBERED = 20_000
_LEXICAL_WIDTH = 1024
_TOKEN = re.compile(r"\w+|[^\w\s]")


class EmbeddingOptions(Options):
    """How the similarity of two tests is measured."""

    model: str = Field(DEFAULT_MODEL, pattern=r"^(lexical|[\w.-]+/[\w.-]+)$")
    """A Hugging Face repository with an ONNX encoder and a tokenizer.json, or `lexical`, which downloads nothing."""
    file: str = Field("onnx/model_quantized.onnx", pattern=r"^(\w[\w.-]*/)*\w[\w.-]*\.onnx$")
    """The encoder's path in that repository."""
    endpoint: str | None = None
    """An `openai` entry of `models`, whose /embeddings route is used instead. Its calls count against the cap."""

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> EmbeddingOptions:
        if self.endpoint and self.model_fields_set & {"model", "file"}:
            raise ValueError("`endpoint` replaces `model` and `file`; give one or the other")
        return self

    def spec(self, models: Mapping[str, ModelSpec]) -> ModelSpec | None:
        """The entry that `endpoint` names."""
        if self.endpoint is None:
            return None
        spec = models.get(self.endpoint)
        if spec is None or spec.settings.get("provider") != "openai":
            raise ConfigError(f"`{self.endpoint}` is no entry of `models` with `provider: openai`; name one that is")
        return spec


class Embedder(Protocol):
    """Safe to share between threads."""

    @property
    def name(self) -> str:
        """For the report. It says so if this is a fallback."""

    @property
    def identity(self) -> str:
        """For cache keys. It differs whenever the vectors may."""

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One row for each text, which depends on that text alone."""

    def close(self) -> None: ...


class _Remembering:
    def __init__(
        self, name: str, version: str, encode: Callable[[list[str]], Any], close: Callable[[], None] = lambda: None
    ) -> None:
        self.name, self.identity = name, digest(name, version)
        self._encode, self._close = encode, close
        self._known: dict[str, Vectors] = {}

    def embed(self, texts: Sequence[str]) -> Vectors:
        import numpy as np

        if len(self._known) > _MAX_REMEMBERED:
            self._known = {}
        known = self._known
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            rows = np.asarray(self._encode([text[:_MAX_CHARACTERS] or " " for text in new]), dtype=np.float32)
            known.update(zip(new, rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12), strict=True))
        return np.array([known[text] for text in texts], dtype=np.float32)

    def close(self) -> None:
        self._close()


class LexicalEmbedder(_Remembering):
    """Which tokens, and which runs of two and three, a test has."""

    def __init__(self, name: str = LEXICAL) -> None:
        super().__init__(name, "", _encode_lexically)


def open_embedder(
    options: EmbeddingOptions, context: RunContext, models: Mapping[str, ModelSpec] | None = None
) -> Embedder:
    if spec := options.spec(models or {}):
        return _open_endpoint(spec, context)
    if options.model == LEXICAL:
        return LexicalEmbedder()
    try:
        return _Remembering(options.model, *_load_encoder(options.model, options.file))
    except Exception as error:  # the hub, the tokenizer and the runtime share no base class
        return LexicalEmbedder(f"{LEXICAL}, as {options.model} could not be loaded ({type(error).__name__})")


def _encode_lexically(texts: list[str]) -> Vectors:
    import numpy as np

    rows = np.zeros((len(texts), _LEXICAL_WIDTH), dtype=np.float32)
    for row, text in zip(rows, texts, strict=True):
        tokens = _TOKEN.findall(text)
        runs = {" ".join(tokens[start : start + size]) for size in (1, 2, 3) for start in range(len(tokens))}
        for run in runs:
            code = zlib.crc32(run.encode(errors="replace"))
            # With signs, runs that share a place cancel on average instead of adding similarity.
            row[code % _LEXICAL_WIDTH] += 1 if code >> 31 else -1
    return rows


@cache
def _load_encoder(repository: str, file: str) -> tuple[str, Callable[[list[str]], Any]]:
    """With a hash of its files, which the Hub may replace under the same name."""
    import numpy as np
    import onnxruntime
    import tokenizers

    vocabulary, weights = _download(repository, "tokenizer.json"), _download(repository, file)
    described = tokenizers.Tokenizer.from_file(vocabulary)
    described.padding, described.truncation = None, tokenizers.Truncation(max_length=_MAX_TOKENS)
    tokenizer = described.compile()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = settings.inter_op_num_threads = 1  # the cores belong to the jobs
    session = onnxruntime.InferenceSession(weights, settings, providers=["CPUExecutionProvider"])

    def encode(text: str) -> Any:
        ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        states = session.run(None, {each.name: inputs[each.name] for each in session.get_inputs()})[0][0]
        return states.mean(axis=0) if states.ndim == 2 else states

    encode("assert True")  # a model that is no encoder fails here, where there is still a fallback
    # One at a time, since a quantised model's result for a text depends on the rest of its batch.
    version = digest(Path(vocabulary).read_bytes(), Path(weights).read_bytes())
    return version, lambda texts: [encode(text) for text in texts]


def _download(repository: str, file: str) -> str:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    kept = try_to_load_from_cache(repository, file)
    return kept if isinstance(kept, str) else str(hf_hub_download(repository, file))


def _open_endpoint(spec: ModelSpec, context: RunContext) -> Embedder:
    import numpy as np

    from ci_eval.models.http.calls import ModelCall
    from ci_eval.models.http.upstream import Upstream
    from ci_eval.models.http.wires import EMBEDDINGS
    from ci_eval.models.providers.hosted import HostedSpec

    assert isinstance(spec, HostedSpec)
    upstream = Upstream(spec.name, spec.service, context)
    url, body = spec.service.route("/embeddings"), {"model": spec.options.model, **spec.options.params}

    def encode(texts: list[str]) -> Any:
        answer = upstream.exchange(ModelCall(url, body | {"input": texts}, EMBEDDINGS), SampleId(draw="")).body
        try:
            ordered = sorted(answer["data"], key=lambda each: each.get("index", 0))
            rows = np.array([each["embedding"] for each in ordered], dtype=np.float32)
        except (LookupError, TypeError, ValueError, AttributeError):
            rows = np.zeros(0, dtype=np.float32)
        if rows.ndim != 2 or len(rows) != len(texts) or not np.isfinite(rows).all():
            raise ProviderError(f"the model `{spec.name}` did not return one embedding for each of {len(texts)} texts")
        return rows

    return _Remembering(spec.options.model, fingerprint(spec.parts), encode, upstream.close)
