"""The three techniques. They know no domain."""
