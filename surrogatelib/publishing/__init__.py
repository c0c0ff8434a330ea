"""Building the book: running chapters, recording results and judging claims."""
