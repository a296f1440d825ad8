import json
import subprocess
import sys

from rayplex.client import Client
from tests.support.deployment import Deployment, eventually
from tests.support.rayless import Rayless


def troubles(home, **environment):
    done = home.rayplex("doctor", "--format", "json", check=False, **environment)
    findings = [each for each in json.loads(done.stdout) if each["check"] not in ("disk", "open files")]
    assert all(each["remedy"] for each in findings if each["result"] != "ok")
    problems = {each["check"]: each["found"] for each in findings if each["result"] == "problem"}
    assert done.returncode == 1 or not problems
    return problems, {each["check"]: each["found"] for each in findings if each["result"] == "warning"}


def test_each_fault_of_an_installation_is_named(tmp_path):
    with Rayless(tmp_path) as home:
        (tmp_path / "main.py").write_text("print()")
        home.client.set_secret("KEY", "value")
        home.client.submit_job("sleep 0", hold=True, runtime_env={"working_dir": str(tmp_path), "excludes": ["home"]})
        assert troubles(home)[0] == {}

        home.running.terminate()
        home.running.wait()
        command = [sys.executable, "-m", "tests.support.later_release", "server"]
        with subprocess.Popen(command, env=home.environment, stdout=subprocess.PIPE, text=True) as later:
            try:
                client = Client(later.stdout.readline().split()[-1], home.token)
                eventually(lambda: "needs 99.0.0 or later" in client.get_cluster().message)
                next((home.home / "packages").iterdir()).unlink()
                for path in (home.home, home.home / "token"):
                    path.chmod(0o755)
                problems, warnings = troubles(home, RAYPLEX_SECRET_KEY="another")
            finally:
                later.kill()
    assert sorted(problems) == ["cluster", "home", "packages", "secrets"]
    assert "agent, and the runtime that it gives to jobs, are from Rayplex 0.1.0" in problems["cluster"]
    assert "default/KEY" in problems["secrets"]
    assert "runs Rayplex 99.0.0" in warnings["server"]


def test_a_database_that_cannot_be_used_is_named_and_nothing_is_made(tmp_path):
    home = Deployment(tmp_path)
    problems, warnings = troubles(home, RAYPLEX_DATABASE_URL="postgres://me:s3cret@127.0.0.1:1/db")
    assert ("refused" in problems["database"], list(warnings), home.home.exists()) == (True, ["server"], False)

    home.home.mkdir(mode=0o700)
    (home.home / "rayplex.db").write_text("nonsense" * 100)
    assert "file is not a database" in troubles(home)[0]["database"]
