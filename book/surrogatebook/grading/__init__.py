"""Mark students' notebooks by the book's own checks."""
