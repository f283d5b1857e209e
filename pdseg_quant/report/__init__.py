"""What an export measured: as report.json, as a table for the terminal, and as one HTML page."""
