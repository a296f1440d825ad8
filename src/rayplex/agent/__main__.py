"""The agent as the local backend starts it: `python -m rayplex.agent GCS_ADDRESS INFO_FILE`."""

import os
import sys
from pathlib import Path

from rayplex import __version__
from rayplex.agent.main import run
from rayplex.core.nodes import LOOPBACK
from rayplex.files import write_json

gcs_address, info_file = sys.argv[1:]
run(
    gcs_address,
    os.environ["RAYPLEX_AGENT_TOKEN"],
    LOOPBACK,
    0,
    None,
    lambda url: write_json(Path(info_file), {"address": url, "version": __version__}),
)
