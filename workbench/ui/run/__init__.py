"""The one component that shows a run, on whichever tab."""
