# Any Debian-based image with Python 3.11 or later and its venv module.
ARG BASE_IMAGE=python:3.12-slim-bookworm

FROM ${BASE_IMAGE} AS packages
# For a build behind a mirror: its address, and the PEM text of its certificate authority. Neither reaches the image.
ARG PIP_INDEX_URL
ARG EXTRA_CA_CERTIFICATES
COPY requirements.lock /tmp/
# uv installs several times as fast as pip. Debian's Python has pip only as a wheel.
# Left out: the command line's libraries, optuna's database, PyGithub's app keys and the model hub's optional
# downloader, and then what serves only to build on or test a library, and the models of AWS's services, as boto3 only
# signs.
RUN set -eu; \
    { cat /etc/ssl/certs/ca-certificates.crt; echo "${EXTRA_CA_CERTIFICATES:-}"; } >/tmp/ca.pem; \
    export PIP_CERT=/tmp/ca.pem SSL_CERT_FILE=/tmp/ca.pem; \
    if [ -n "${PIP_INDEX_URL:-}" ]; then export UV_DEFAULT_INDEX="$PIP_INDEX_URL"; else unset PIP_INDEX_URL; fi; \
    PYTHONPATH=$(echo /usr/share/python-wheels/pip-*.whl) \
        python3 -m pip install --quiet --no-cache-dir --disable-pip-version-check --target /tmp/uv uv==0.13.15; \
    grep -vE '^(rich|typer|pygments|markdown-it-py|sqlalchemy|alembic|mako|cryptography|hf-xet|aio[a-z-]*)==' \
        /tmp/requirements.lock >/tmp/needed.txt; \
    python3 -m venv --without-pip /opt/venv; \
    /tmp/uv/bin/uv pip install --quiet --no-cache --no-deps --python /opt/venv/bin/python -r /tmp/needed.txt; \
    cd /opt/venv/lib/python3*/site-packages; \
    echo /opt/ci-eval >ci-eval.pth; \
    rm -rf /tmp/uv onnxruntime/transformers onnxruntime/quantization onnxruntime/tools \
        onnxruntime/capi/libonnxruntime.so.* numpy/_core/include numpy/f2py kubernetes/aio; \
    find botocore/data boto3/data -mindepth 1 -maxdepth 1 -type d -exec rm -rf {} +; \
    find numpy -name tests -type d -prune -exec rm -rf {} +; \
    find . -name '*.pyi' -delete
# Bytecode for what runs import, and no more: compiling everything would take longer than the rest of the build.
RUN /opt/venv/bin/python -c 'import docker, genai_prices, github, httpx2, jinja2.sandbox, numpy, pydantic.main, yaml'

FROM ${BASE_IMAGE}
# Of git's dependencies, Perl serves only commands that ci-eval does not run.
RUN command -v git >/dev/null || { \
        apt-get update -qq \
        && apt-get install -y -qq --no-install-recommends -o Dpkg::Options::=--force-unsafe-io git >/dev/null \
        && apt-get clean \
        && rm -rf /var/lib/apt/lists/* /usr/share/perl /usr/lib/*/perl /usr/lib/*/libperl* /usr/share/doc/*; \
    }
COPY --from=packages /opt/venv /opt/venv
COPY . /opt/ci-eval
# Importing the action also writes the bytecode of the standard library, which the official images leave out.
RUN /opt/venv/bin/python -m compileall -q /opt/ci-eval/ci_eval \
    && /opt/venv/bin/python -I -c 'import ci_eval.action.main, ci_eval.run.engine, github'
# No shell, which would drop inputs with a hyphen in their name. -I keeps the workspace's files off the import path.
ENTRYPOINT ["/opt/venv/bin/python", "-I", "/opt/ci-eval/entrypoint.py"]
