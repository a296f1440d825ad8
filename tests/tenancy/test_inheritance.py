"""What a home and a job get of the account that runs the server."""

from rayplex.backends.local.inheritance import inherited
from rayplex.home import Home

OWN = {"AWS_SECRET_ACCESS_KEY": "a", "AWS_REGION": "r", "PGPASSWORD": "p", "HF_TOKEN": "h"}


def test_credentials_are_withheld_from_jobs_when_they_are_the_servers():
    assert inherited({**OWN, "RAYPLEX_SECRET_KEY": "k", "RAY_AUTH_TOKEN": "t"}) == OWN
    assert set(OWN) - set(inherited({**OWN, "RAYPLEX_LOG_ARCHIVE": "s3://logs"})) == {"AWS_SECRET_ACCESS_KEY"}
    assert set(OWN) - set(inherited({**OWN, "RAYPLEX_DATABASE_URL": "postgresql+psycopg://db"})) == {"PGPASSWORD"}


def test_a_home_in_a_folder_that_others_can_read_shows_them_nothing(tmp_path):
    (tmp_path / "archive").mkdir(mode=0o755)
    (tmp_path / "server.log").touch(mode=0o644)
    Home(tmp_path).create()
    assert {each.stat().st_mode & 0o077 for each in tmp_path.iterdir()} == {0}
