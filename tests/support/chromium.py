"""Chromium, with none of its own calls to the network."""

QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")


def launch(playwright, path):
    return playwright.chromium.launch(executable_path=path, args=[f"--disable-{each}" for each in QUIET])
