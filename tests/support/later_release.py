"""`python -m tests.support.later_release` is `rayplex` as of a release that needs an agent of its own age."""

import rayplex
from rayplex.__main__ import main
from rayplex.core import agent_versions

if __name__ == "__main__":
    rayplex.__version__ = agent_versions.OLDEST = "99.0.0"
    main()
