"""The web explorer: pages that the server renders from the same queries as the API."""
