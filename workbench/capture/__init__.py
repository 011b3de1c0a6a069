"""This package takes in calls that were made elsewhere: it reads a report, sends it again, and finds its cause."""
