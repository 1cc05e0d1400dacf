import json

import numpy as np
import pytest

from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.errors import BudgetExhausted, ConfigError, ProviderError
from ci_eval.models import read_model
from ci_eval.results import Cap
from ci_eval.testgen import embedding
from ci_eval.testgen.embedding import DEFAULT_MODEL, EmbeddingOptions, open_embedder
from tests.support.context import make_context
from tests.support.needs import lacking
from tests.support.provider import Provider

TEST = "def test_parse():\n    assert parse_price('$12.50') == 1250\n"
ALIKE = "def test_parse_more():\n    assert parse_price('$13.50') == 1350\n"
UNLIKE = "def test_refuses():\n    with pytest.raises(KeyError):\n        Shelf(capacity=0).take('book')\n"


@pytest.mark.parametrize("model", ["lexical", DEFAULT_MODEL])
def test_like_tests_lie_closer_than_unlike_ones(tmp_path, model):
    with make_context(tmp_path) as context:
        embedder = open_embedder(EmbeddingOptions(model=model), context)
        if embedder.name != model:
            lacking(embedder.name)
        rows = embedder.embed([TEST, ALIKE, UNLIKE, "", "x " * 100_000])
        alone = open_embedder(EmbeddingOptions(model=model), context).embed([ALIKE])
    assert rows[0] @ rows[0] == pytest.approx(1)
    assert rows[0] @ rows[1] > rows[0] @ rows[2] + 0.2
    assert np.array_equal(alone[0], rows[1])
    assert np.isfinite(rows).all()


def test_the_fallback_says_what_it_stands_in_for(tmp_path, monkeypatch):
    (tmp_path / "broken").write_text("neither a tokenizer nor a model")
    monkeypatch.setattr(embedding, "_download", lambda repository, file: str(tmp_path / "broken"))
    with make_context(tmp_path) as context:
        embedder = open_embedder(EmbeddingOptions(model="some/encoder"), context)
    assert embedder.name.startswith("lexical, as some/encoder could not be loaded")
    assert len(embedder.embed([TEST])) == 1


def models_at(url, tmp_path):
    entry = {"provider": "openai", "model": "small", "base_url": url, "price": {"input": 1, "output": 1}}
    return {"vectors": read_model("vectors", Section.from_value(entry, "ci-eval.yml"), Tree.of_folder(tmp_path))}


def test_an_endpoint_is_paid_once_for_a_text_and_stops_at_the_cap(tmp_path):
    with Provider(lambda call: "") as server, make_context(tmp_path, cap=Cap(calls=1)) as context:
        embedder = open_embedder(EmbeddingOptions(endpoint="vectors"), context, models_at(server.url, tmp_path))
        assert embedder.embed([TEST]).tolist() == [[1.0]]
        assert embedder.embed([TEST, TEST]).shape == (2, 1)
        with pytest.raises(BudgetExhausted):
            embedder.embed([UNLIKE])
        embedder.close()
    assert len(server.calls) == 1
    assert context.budget.spent.usd > 0


def test_an_endpoint_that_returns_too_few_embeddings_is_an_error(tmp_path):
    with Provider(lambda call: "") as server, make_context(tmp_path) as context:
        embedder = open_embedder(EmbeddingOptions(endpoint="vectors"), context, models_at(server.url, tmp_path))
        with pytest.raises(ProviderError, match="one embedding for each of 2"):
            embedder.embed([TEST, UNLIKE])
        embedder.close()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"endpoint": "missing"}, "no entry of `models`"),
        ({"endpoint": "a", "model": "b/c"}, "one or the other"),
        ({"file": "../model.onnx"}, "file"),
        ({"model": "no-owner"}, "model"),
    ],
    ids=json.dumps,
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        Section.from_value(options, "ci-eval.yml").parse(EmbeddingOptions).spec({})
