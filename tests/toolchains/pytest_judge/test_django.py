"""A Django project is tested under its own `manage.py test` and `TEST_RUNNER`."""

import json

import pytest

from ci_eval.toolchains.pytest.django import find_settings
from ci_eval.toolchains.pytest.recipe import python_recipe
from tests.toolchains.pytest_judge.kit import make_project, opened

WORKFLOW = ".github/workflows/test.yml"
PATH = "shop/prices.py"
FILES = {
    "requirements.txt": "django\n",
    WORKFLOW: "run: python manage.py test --parallel 4 --exclude-tag slow\n",
    "manage.py": """\
        import os, sys
        from django.core.management import execute_from_command_line
        os.environ["CURRENCY"] = "EUR"
        if "test" not in sys.argv:
            os.environ.setdefault("DJANGO_SETTINGS_MODULE", "conf.live")
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "conf.trial")
        execute_from_command_line(sys.argv)
        """,
    "conf/live.py": "raise RuntimeError('not for tests')\n",
    "conf/trial.py": """\
        import os, sys
        SECRET_KEY, CURRENCY, TESTING = "key", os.environ["CURRENCY"], sys.argv[1] == "test"
        INSTALLED_APPS = ["shop"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db"}}
        TEST_RUNNER = "shop.runner.Runner"
        """,
    "shop/__init__.py": "",
    "shop/models.py": "from django.db import models\nclass Item(models.Model):\n    price = models.IntegerField()\n",
    PATH: "def tax():\n    return 2\ndef first_price():\n    return 3\ndef double(n):\n    return 2 * n\n",
    "shop/runner.py": """\
        from django.conf import settings
        from django.test import override_settings
        from django.test.runner import DiscoverRunner
        from shop import prices
        from shop.models import Item

        class Runner(DiscoverRunner):
            def __init__(self, **options):
                settings.TAX = prices.tax()
                super().__init__(**options)
            def run_tests(self, labels):
                with override_settings(WRAPPED=True):
                    return super().run_tests(labels)
            def setup_test_environment(self):
                super().setup_test_environment()
                settings.EMAIL_BACKEND = "ours"
            def setup_databases(self, **options):
                made = super().setup_databases(**options)
                Item.objects.create(price=prices.first_price())
                return made
            def run_suite(self, suite):
                Item.objects.create(price=10)
                return super().run_suite(suite)
        """,
    "shop/tests.py": """\
        import unittest
        from django.conf import settings as s
        from django.test import SimpleTestCase, TestCase, tag
        from shop import prices
        from shop.models import Item

        class Settings(SimpleTestCase):
            def test_script(self): assert (s.CURRENCY, s.TESTING) == ("EUR", True)
            def test_runner(self): assert (s.TAX, s.WRAPPED, s.EMAIL_BACKEND) == (2, True, "ours")
            def test_double(self): assert prices.double(2) == 4
            @tag("slow")
            def test_slow(self): assert False
        class Data(TestCase):
            def test_seeded(self): assert [each.price for each in Item.objects.all()] == [3, 10]
        class TestBases:
            class Hidden(SimpleTestCase):
                def test_abstract(self): assert False
        class Plain(unittest.TestCase):
            def test_any_test_may_query(self): assert Item.objects.count() == 2
        """,
}


@pytest.mark.slow
def test_what_the_project_s_command_and_runner_set_up_holds_on_every_route(tmp_path):
    with opened(tmp_path, make_project(FILES, "shop", installs=True)) as project:
        intact = project.reference
        assert (len(intact.passing), intact.failing, intact.has_shortcuts) == (5, (), True)
        for old, new, failed in [
            ("return 2\n", "return 1\n", "Settings::test_runner"),
            ("return 3", "return 4", "Data::test_seeded"),
            ("2 * n", "3 * n", "Settings::test_double"),
        ]:
            wrong = project.edited(PATH, old, new)
            assert project.quick(PATH, wrong).failed_tests == (f"shop/tests.py::{failed}",)
            assert project.whole(PATH, wrong).failed_tests == (f"shop/tests.py::{failed}",)


def command_of(files, **options):
    found = python_recipe(make_project(FILES | files, "", installs=True, **options)).env.get("CI_EVAL_DJANGO")
    return found and json.loads(found)


@pytest.mark.parametrize(
    ("files", "is_used"),
    [
        ({WORKFLOW: ""}, True),
        ({"conftest.py": ""}, True),
        ({WORKFLOW: "run: pytest\n# python manage.py test"}, False),
        ({WORKFLOW: "", "shop/conftest.py": ""}, False),
        ({WORKFLOW: "", "setup.cfg": "[tool:pytest]"}, False),
    ],
)
def test_a_project_that_runs_pytest_itself_does_without(files, is_used):
    assert bool(command_of(files)) is is_used


def test_a_command_may_be_a_list():
    nox = 'session.run(\n"manage.py",\n"test", "--exclude-tag", "slow")'
    assert command_of({"noxfile.py": nox})["options"] == ["--exclude-tag=slow"]


def test_settings_that_the_user_names_beat_those_of_the_script():
    assert command_of({})["chooses_settings"]
    assert not command_of({}, env=["DJANGO_SETTINGS_MODULE=mine"])["chooses_settings"]


SCRIPT = {"api/manage.py": "os.environ.setdefault('DJANGO_SETTINGS_MODULE', 'conf.settings.local')"}
SPLIT = SCRIPT | {"api/conf/settings/local.py": "", "api/conf/settings/ci.py": ""}


@pytest.mark.parametrize(
    ("files", "module"),
    [
        ({}, "local"),
        ({"api/conf/settings/test.py": "from .base import *"}, "test"),
        ({"api/conf/test_settings.py": "from .settings import *\ndef test_debug(): pass"}, "local"),
        ({"scripts/test.sh": "manage.py test \\\n --settings=conf.settings.ci"}, "ci"),
        (
            {"Makefile": "manage.py run --settings=conf.settings.local\nmanage.py test --settings conf.settings.ci"},
            "ci",
        ),
    ],
)
def test_the_settings_for_tests_beat_those_for_development(files, module):
    found = find_settings({path: text.encode() for path, text in (SPLIT | files).items()})
    assert (found.root, found.module) == ("api", f"conf.settings.{module}")
