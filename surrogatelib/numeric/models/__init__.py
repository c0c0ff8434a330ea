"""The candidates for numeric programs, and the one kind of surrogate that they all become."""
