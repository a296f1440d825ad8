"""Rayplex shares one unmodified Ray cluster between many teams.

Every Python start imports this file through `rayplex.pth`, so it must stay free of imports.
"""

__version__ = "0.2.0"
