"""The agent as a backend starts it: `python -m rayplex.agent GCS_ADDRESS INFO_FILE`."""

import os
import sys
from pathlib import Path

from rayplex import __version__
from rayplex.agent.main import run
from rayplex.core.nodes import LOOPBACK
from rayplex.files import say_ready

gcs_address, info_file = sys.argv[1:]
host, _, port = os.environ.pop("RAYPLEX_AGENT_LISTEN", f"{LOOPBACK}:0").rpartition(":")
run(
    gcs_address,
    os.environ["RAYPLEX_AGENT_TOKEN"],
    host,
    int(port),
    None,
    lambda url: say_ready(Path(info_file), {"address": url, "version": __version__}),
)
