"""`python -m benchmarks.interfaces.agent NODES` is the simulated agent, with an answer to every question."""

import sys

from benchmarks.simulated_agent import serve
from tests.support.rayless_agent import ANSWERS, AnyEntrypoint

if __name__ == "__main__":
    serve(AnyEntrypoint(int(sys.argv[1])), *ANSWERS)
