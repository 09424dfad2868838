"""A Django project against a real PostgreSQL, with nothing set but the service."""

import json

from tests.support.docker import equipped_image
from tests.support.needs import missing
from tests.support.repos import make_repo
from tests.support.runs import orchestra

POSTGRES_IMAGE = "orchestra-test/postgres:15"
SHOP = {
    ".orchestra/config.yaml": f"services: [{POSTGRES_IMAGE}]\n",
    "requirements.txt": "django~=5.2\npsycopg[binary]~=3.2\n",
    "manage.py": """\
import os
from django.core.management import execute_from_command_line

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
execute_from_command_line()
""",
    "shop/__init__.py": "",
    "shop/settings.py": """\
import os
from urllib.parse import urlsplit

url = urlsplit(os.environ["DATABASE_URL"])
INSTALLED_APPS = ["shop"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {"default": {
    "ENGINE": "django.db.backends.postgresql", "NAME": url.path[1:],
    "USER": url.username, "PASSWORD": url.password, "HOST": url.hostname, "PORT": url.port,
}}
""",
    "shop/models.py": """\
from django.contrib.postgres.fields import ArrayField
from django.db import models

class Product(models.Model):
    tags = ArrayField(models.TextField())
""",
    "shop/tests.py": """\
from django.test import TestCase
from shop.models import Product

class ProductTest(TestCase):
    def test_arrays_can_be_searched(self):
        Product.objects.create(tags=["red", "large"])
        Product.objects.create(tags=["blue"])
        self.assertEqual(Product.objects.filter(tags__overlap=["red"]).count(), 1)
""",
}


def test_django_passes_against_postgresql(tmp_path, daemon):
    if not daemon.api.images(POSTGRES_IMAGE):
        missing(f"needs the image {POSTGRES_IMAGE}, which .ci/install/postgres-image.sh makes")
    repo = make_repo(tmp_path / "shop", SHOP)
    result = orchestra(repo, "doctor", "--setup", "--json", env={"ORCHESTRA_BASE_IMAGE": equipped_image()})
    assert result.returncode == 0, result.stdout + result.stderr
    [check] = [each for each in json.loads(result.stdout)["findings"] if each["subject"] == "Check"]
    assert check["ok"] and "manage.py test" in check["detail"]
