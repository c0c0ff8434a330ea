"""What every technique and domain shares."""
