"""Tests of web applications, through the real test clients of Flask, FastAPI and Django."""

import re
import subprocess
import sys

import pytest

from ci_eval.config.tree import Tree
from ci_eval.sources import fetch_source
from ci_eval.testgen.embedding import LexicalEmbedder
from ci_eval.testgen.loop import optimize_package
from ci_eval.testgen.options import Settings, TargetOptions
from ci_eval.testgen.target import open_target
from tests.optimizer.python_kit import make_plan
from tests.support.context import make_context
from tests.support.needs import OWN_PYTEST
from tests.support.repos import write_files

pytestmark = pytest.mark.slow(minutes=1)

FLASK = {
    "memory.txt": "",
    "notes/__init__.py": "",
    "notes/app.py": """\
        import os, uuid
        from flask import Flask, abort, has_app_context, request

        def create_app():
            app, notes, tokens = Flask(__name__), {}, set()

            @app.post("/tokens")
            def sign_in():
                tokens.add(token := uuid.uuid4().hex)
                return {"token": token}

            @app.post("/notes")
            def add():
                if request.headers.get("Authorization", "").removeprefix("Bearer ") not in tokens:
                    abort(401)
                data = request.get_json()
                if data.get("colour") == "mauve":
                    return {"error": "not that one"}, 400
                notes[key := uuid.uuid4().hex] = data.get("text")
                return {"id": key}, 201

            @app.get("/notes/<id>")
            def show(id):
                if id not in notes:
                    abort(404)
                return {"text": notes[id], "found": True}

            @app.get("/mean")
            def mean():
                return {"mean": 10 // len(notes)}

            app.get("/sorted", endpoint="sorted")(lambda: notes.sort())

            @app.get("/first")
            def first():
                return notes.sort()[0]

            @app.post("/wipe")
            def wipe():
                os.remove("memory.txt")
                return "wiped"

            return app

        def is_serving():
            return has_app_context()

        def first_word(text: str):
            return text.split()[0]
        """,
    "tests/conftest.py": "from tests.fixtures import *\n",
    "tests/fixtures.py": """\
        import pytest
        from flask import current_app
        from notes.app import create_app

        STARTS = []

        @pytest.fixture(scope="session", autouse=True)
        def database():
            assert not STARTS, "it is slow, and should be made only once"
            STARTS.append(1)
            create_app().app_context().push()

        @pytest.fixture
        def app():
            assert current_app.name
            (app := create_app()).testing = True
            return app
        """,
}
# Its responses name no row, so only the database shows what there is to ask for.
SQLALCHEMY = {
    "conftest.py": """\
        import pytest
        from teams.app import create_app

        @pytest.fixture(scope="session")
        def mail_server():
            return "started"

        @pytest.fixture
        def web_client():
            return create_app().test_client()
        """,
    "teams/__init__.py": "",
    "teams/health.py": """\
        from flask import redirect

        def ping():
            return redirect("/")
        """,
    "teams/app.py": """\
        from flask import Flask, abort, redirect, request
        from sqlalchemy import Column, String, create_engine
        from sqlalchemy.orm import Session, declarative_base
        from teams.health import ping

        class Team(declarative_base()):
            __tablename__ = "team"
            id = Column(String, primary_key=True)

        def create_app():
            app, session = Flask(__name__), Session(engine := create_engine("sqlite://"))
            Team.metadata.create_all(engine)

            app.post("/ping")(ping)

            @app.post("/teams")
            def add():
                session.merge(Team(id="team-" + request.form["name"][::-1]))
                session.commit()
                return redirect("/")

            @app.get("/teams/<team_id>")
            def show(team_id):
                if not session.get(Team, team_id):
                    abort(404)
                return "found"

            return app
        """,
}
ACCOUNTS = {
    "club/__init__.py": "",
    "club/app.py": """\
        from flask import Flask, abort, request, session
        from werkzeug.security import check_password_hash, generate_password_hash

        def create_app(*users):
            (app := Flask(__name__)).secret_key = "x"
            hashes = {user["email"]: generate_password_hash(user["password"]) for user in users}

            @app.post("/enter")
            def enter():
                if not check_password_hash(hashes.get(request.form["a"], ""), request.form["b"]):
                    abort(401)
                session["is_chair"] = request.form["a"] == users[1]["email"]
                return "welcome"

            @app.get("/minutes")
            def minutes():
                if not session.get("is_chair"):
                    abort(403)
                return "all agreed"

            return app
        """,
    "tests/base.py": """\
        from club.app import create_app

        class Members:
            def setUp(self):
                app = create_app(dict(email="m@club.test", password="k3"), dict(email="c@club.test", password="z9"))
                self.client = app.test_client()

            def login(self, email="m@club.test", password="k3"):
                self.client.post("/enter", data={"a": email, "b": password})
        """,
    "tests/test_club.py": """\
        import unittest
        from tests.base import Members

        class TestIt(Members, unittest.TestCase):
            def test_it(self):
                self.login()
        """,
}
FASTAPI = {
    "stock/__init__.py": "",
    "stock/main.py": """\
        import typing
        from typing import Literal
        from fastapi import FastAPI, HTTPException
        from pydantic import BaseModel

        app, ITEMS, LAST = FastAPI(), [], {"library": typing}

        class Size(BaseModel):
            unit: Literal["gram", "litre"]
            count: int

        class Item(BaseModel):
            size: Size

        @app.post("/items")
        async def add(item: Item):
            if item.size.unit == "litre":
                raise HTTPException(409, "no liquids")
            ITEMS.append(item)
            LAST["item"] = item
            return {"count": len(ITEMS)}

        @app.get("/items/{number}")
        def show(number: int):
            if not 0 < number <= len(ITEMS):
                raise HTTPException(404)
            return ITEMS[number - 1]
        """,
}
DJANGO = {
    "requirements.txt": "django\n",
    "manage.py": """\
        import os, sys
        from django.core.management import execute_from_command_line
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "conf")
        execute_from_command_line(sys.argv)
        """,
    "conf.py": """\
        import os
        SECRET_KEY, ROOT_URLCONF = "x", "shop.views"
        TIME_ZONE = os.getenv("TZ", "UTC") if os.path.isdir("/usr/share/zoneinfo") else "UTC"
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "live.db"}}
        INSTALLED_APPS = ["shop", *(f"django.contrib.{each}" for each in ("auth", "contenttypes", "sessions"))]
        MIDDLEWARE = [
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
        ]
        PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
        """,
    "shop/__init__.py": "",
    "shop/models.py": """\
        import uuid
        from django.db import models

        class Order(models.Model):
            code = models.UUIDField(default=uuid.uuid4)
            state = models.CharField(max_length=9, choices=[("open", "Open"), ("sent", "Sent")])
            due = models.DateField()

            def label(self):
                if self.state == "sent":
                    return "on its way"
                return "waiting"
        """,
    "shop/views.py": """\
        from django import forms
        from django.conf import settings
        from django.contrib.auth.decorators import login_required
        from django.http import HttpResponse
        from django.shortcuts import get_object_or_404
        from django.urls import path, set_script_prefix
        from shop.models import Order

        class Notice(forms.Form):
            email = forms.EmailField()
            days = forms.IntegerField(min_value=2)

        @login_required
        def notify(request, code):
            get_object_or_404(Order, code=code)
            if Notice(request.POST).is_valid():
                return HttpResponse("noted", status=202)
            return HttpResponse("try again", status=400)

        def allowed_hosts():
            return settings.ALLOWED_HOSTS

        def books(request):
            if not request.user.is_superuser:
                return HttpResponse("staff only", status=403)
            set_script_prefix("/office/")
            return HttpResponse("balanced")

        urlpatterns = [path("orders/<uuid:code>/notify", notify), path("books", books)]
        """,
}


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    folder = tmp_path_factory.mktemp("routes")

    install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder / "site"]
    subprocess.run([*install, "flask", "fastapi", "httpx", "sqlalchemy"], check=True)

    def search(name, files, generators=("routes",), iterations=1, flaky=0):
        write_files(folder / name, files)
        # Django's runner comes with the usual set-up, which takes far longer.
        given = {} if "manage.py" in files else OWN_PYTEST | {"env": [f"PYTHONPATH={folder / 'site'}"]}
        repository = TargetOptions(source={"type": "local", "path": name, "src_path": name}, **given)
        source = fetch_source(repository.source, Tree.of_folder(folder), context.cache, context.environ, context.trust)
        target = open_target(source, repository, context)
        plan = make_plan(iterations=iterations, strategy="b2", reruns=1, settings=Settings(generators=generators))
        results, _ = optimize_package(target, list(target.modules), plan, LexicalEmbedder(), context)
        assert not results[0].counts.keys() & {"broken", "wrong"}
        assert results[0].counts.get("flaky", 0) == flaky
        return results, "\n".join(text for each in results for text in each.files.values())

    with make_context(folder) as context:
        yield search


def test_flask_through_the_projects_own_fixtures(search):
    (result,), suite = search("notes", FLASK, ("routes", "fuzz"), iterations=2, flaky=1)
    assert "from tests.fixtures import app, database" in suite
    assert result.score("branch_coverage") == 1
    assert 'note_id = response.json["id"]' in suite, "what is drawn at random is passed on, and not pinned"
    assert 'response.json["found"] is True' in suite
    assert "/wipe" not in suite
    assert "is_serving" not in suite, "it is true once the fixture of the session has run"
    assert result.tallies["mutation_score"][0] > 10
    # first_word("") crashes too, but only the application itself calls that.
    unsorted, bug = sorted(result.bugs, key=lambda each: each.error)
    assert unsorted.error.endswith("has no attribute 'sort'"), "once for both routes"
    assert bug.error.startswith("ZeroDivisionError")
    assert bug.test.endswith('):\n    client.get("/mean")')


def test_rows_that_a_request_makes_are_asked_for_and_requests_that_write_nothing_prepare_nothing(search):
    (result, health), suite = search("teams", SQLALCHEMY)
    assert result.score("branch_coverage") == health.score("line_coverage") == 1
    assert (len(result.files), len(health.files)) == (1, 0), "a second file would start the mail server again"
    assert 'web_client.get("/teams/team-' in suite
    assert suite.count('"/ping"') == 1


def test_the_projects_helper_signs_in_as_each_user_that_its_fixtures_make(search):
    _, suite = search("club", ACCOUNTS)
    assert 'self.login(email="c@club.test", password="z9")' in suite
    assert "class TestRoutes(Members, unittest.TestCase)" in suite
    assert '"all agreed"' in suite


def test_fastapi_with_no_fixtures_has_its_globals_put_back(search):
    (result,), suite = search("stock", FASTAPI)
    assert result.score("branch_coverage") == result.score("line_coverage") == 1
    assert "with TestClient(app) as client" in suite
    assert "def fresh_items(monkeypatch)" in suite
    assert "fresh_last" not in suite, "a module cannot be copied"
    assert 'response.json()["detail"] == "no liquids"' in suite


def test_django_signs_in_makes_rows_and_fills_in_forms(search):
    results, suite = search("shop", DJANGO, ("routes", "fuzz"), iterations=2, flaky=1)
    assert [each.score("branch_coverage") for each in results] == [1, 1]
    assert "allowed_hosts" not in suite, "a test runner adds one"
    assert "self.client.force_login(admin)" in suite
    assert '"balanced"\n        urls.clear_script_prefix()' in suite, "or later tests would be sent elsewhere"
    assert "/orders/{new_order.code}/notify" in suite
    assert not re.search(r"client\.(put|patch|delete)", suite)
    assert 'assert result == "on its way"' in suite
    assert all(text.count("class TestRoutes") == 1 for each in results for text in each.files.values())


PHOTOS = """\
    import os, pathlib
    from flask import Flask
    app, HERE = Flask(__name__), pathlib.Path(__file__).parent

    @app.post("/purge")
    def purge():
        return {"count": len([each.unlink() for each in HERE.glob("*.jpg")])}

    @app.post("/unset")
    def unset():
        return {"was_set": os.path.exists(HERE / "logo.png") and not os.remove(HERE / "logo.png")}

    @app.get("/health")
    def health():
        return {"is_installed": HERE.exists()}
    """


def test_no_request_can_delete_files_that_only_the_user_has(search):
    _, suite = search("photos", {"photos/__init__.py": PHOTOS})
    assert [path for path in ("/purge", "/unset", "/health") if path in suite] == ["/health"]


def test_a_request_that_ends_the_process_is_reported(search):
    (result,), _ = search("halts", {"halts/__init__.py": PHOTOS.replace("HERE.exists()", "os._exit(1)")})
    assert any("`routes` lost 1 of its batches" in note for note in result.notes)


STORED = """\
    import sqlite3, flask

    def create_app():
        sqlite3.connect("real.db")
        app = flask.Flask(__name__)
        app.get("/", endpoint="home")(lambda: "home")
        return app
    """
CLIENT = "import pytest\n{}\n\n@pytest.fixture\ndef client():\n    return {}\n"


@pytest.mark.parametrize(
    ("name", "conftest", "cause"),
    [
        ("unimportable", CLIENT.format("import not_installed", None), "No module named 'not_installed'"),
        ("failing", CLIENT.format("", "1 / 0"), "ZeroDivisionError"),
        ("clientless", CLIENT.format("", None), "the application opens a database"),
    ],
)
def test_a_note_says_why_no_route_was_tested(search, name, conftest, cause):
    (result,), _ = search(name, {f"{name}/__init__.py": STORED, "tests/conftest.py": conftest})
    (note,) = [each for each in result.notes if "no test client works" in each]
    assert cause in note


UPLOADS = {
    "uploads/__init__.py": """\
        import os
        import flask
        FOLDER = os.path.join(os.path.dirname(__file__), "data")
        os.makedirs(FOLDER, exist_ok=True)
        app = flask.Flask(__name__)

        @app.get("/count")
        def count():
            if app.config.get("IS_OPEN"):
                return {"count": len(os.listdir(FOLDER))}
            return "closed", 403
        """,
    "tests/__init__.py": "",
    "tests/conftest.py": "from tests.fixtures import *\n",
    "tests/fixtures/__init__.py": "from .web import *\n",
    "tests/fixtures/web.py": """\
        import shutil
        import pytest
        import uploads

        @pytest.fixture(scope="session")
        def client():
            uploads.app.config["IS_OPEN"] = True
            yield uploads.app.test_client()
            shutil.rmtree(uploads.FOLDER)
        """,
}


def test_a_package_of_fixtures_is_followed_and_may_remove_the_folders_that_the_import_made(search):
    _, suite = search("uploads", UPLOADS)
    assert "from tests.fixtures.web import client" in suite
    assert '"count": 0' in suite or '["count"] == 0' in suite
