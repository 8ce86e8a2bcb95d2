"""View blocks, and their renderers for a terminal, a page and a notebook."""
