"""Downloads. A source such as `lichess:2023-09` becomes files in the cache, which are read like any others."""
