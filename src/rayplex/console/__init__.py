"""The web console: pages that the server renders, over the same use cases as the API."""
