"""Parsing of `DATABASE_URL`."""

import pytest

from reward_designer_service.server import machine
from reward_designer_service.server.database import Database
from reward_designer_service.server.settings import Settings


@pytest.mark.parametrize(
    ("url", "expected_cause"),
    [
        ("postgresql://designer:hunter2@127.0.0.1", "the database name is missing"),
        ("postgresql://designer:hunter2@127.0.0.1:1,127.0.0.1:2", "expected postgresql://"),
        ("postgresql://designer:hunter2/jobs", "expected postgresql://"),
        ("postgresql://designer:x@hunter2@127.0.0.1/jobs", "percent-encoded"),
        ("postgresql://designer:x@hunter2/y@127.0.0.1/jobs", "percent-encoded"),
        ("postgresql://127.0.0.1:1/jobs?password=x@hunter2/y", "percent-encoded"),
        ("mysql://designer:hunter2@127.0.0.1/jobs", "expected postgresql://"),
        ("host=127.0.0.1 password=hunter2", "expected postgresql://"),
    ],
)
def test_invalid_database_url_is_rejected_without_its_password(url, expected_cause):
    with pytest.raises(machine.StartupError, match=f"REWARD_DESIGNER_DATABASE_URL: .*{expected_cause}") as failure:
        Database.from_settings(Settings(database_url=url))
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize(
    ("url", "expected_arguments"),
    [
        ("postgres://u:hunter2%40/,@h:1/d\n", {"host": "h", "port": 1, "password": "hunter2@/,"}),
        ("postgresql+psycopg2://u@h/d?sslpassword=hunter2", {"host": "h", "sslpassword": "hunter2"}),
        (
            "postgresql://u:hunter2@h:1,[::1]:2/d?sslmode=require",
            {"host": "h,::1", "port": "1,2", "sslmode": "require"},
        ),
        ("postgresql://u@h,i:2/d?password=hunter2@", {"host": "h,i", "port": ",2", "password": "hunter2@"}),
        ("postgresql://u@/d?host=h:1&host=i:2", {"host": "h,i", "port": "1,2"}),
    ],
)
def test_database_url_yields_driver_arguments_and_contains_no_secret(url, expected_arguments):
    database = Database.from_settings(Settings(database_url=url))
    arguments = database.url.get_dialect()().create_connect_args(database.url)[1] | database.connect_args
    assert arguments.items() >= (expected_arguments | {"user": "u", "dbname": "d"}).items()
    assert "hunter2" not in database.url.render_as_string(hide_password=False) + repr(database)
