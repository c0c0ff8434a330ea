"""The paper's ways to initial weights, and the nearest text."""
