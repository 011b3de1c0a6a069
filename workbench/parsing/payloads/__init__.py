"""This package holds the readers for what stands between the markers of a call. The scanner calls them."""
