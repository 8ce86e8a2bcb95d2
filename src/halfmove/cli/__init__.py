"""The command line: it parses options, calls the library and renders the result, with heavy imports deferred."""
