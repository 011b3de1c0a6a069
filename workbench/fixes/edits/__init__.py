"""Each public function here that takes only a FaultyRun is an edit. It returns a Fix, or None where it cannot help.

An edit need not check that it changes anything, because `offers` drops a fix that leaves the preset as it was.
"""
