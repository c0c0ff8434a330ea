"""Our Sphinx extensions, which shape the book's web pages. `_config.yml` names each of them."""
