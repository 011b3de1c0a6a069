"""This package reads suites of cases from files, and saves cases into them."""
