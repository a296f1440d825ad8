"""The lists that grow at their top are paged by their last row."""

import html
import re

from rayplex.client import Binding
from rayplex.console.visit import PAGE_ROWS


def test_the_next_page_of_jobs_runs_and_the_audit_log_starts_after_the_last_row(rayless, tmp_path):
    client, session = rayless.client, rayless.session(None)
    session.get(client.get_console_link())
    (tmp_path / "main.py").touch()
    client.publish_task("paged", tmp_path, target=Binding("default"))
    for _ in range(PAGE_ROWS + 1):
        client.wait_for_run("paged", client.run_task("paged").number, 30)
    last_rows = {
        "clusters/default/job-history": client.list_jobs(limit=PAGE_ROWS)[-1].submission_id,
        "tasks/paged": 2,
        "admin/audit-log": client.read_audit_log(limit=PAGE_ROWS)[-1].id,
    }

    for path, last in last_rows.items():
        (link,) = re.findall(r'href="([^"]*before=[^"]*)"', session.get(f"/console/w/default/{path}").text)
        assert html.unescape(link) == f"/console/w/default/{path}?before={last}"
    rayless.reset()
