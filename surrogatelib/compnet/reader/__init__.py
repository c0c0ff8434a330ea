"""Our own compiler: a network that reads a function's syntax graph, and guesses its shape."""
