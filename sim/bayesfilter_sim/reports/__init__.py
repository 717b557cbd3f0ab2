"""What `test` shows and saves: the terminal, JSON, JUnit XML, CSV and the HTML report."""
