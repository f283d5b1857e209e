"""`compress`: a search for the cheapest recipe that keeps the score."""
