"""Opens the pickles of releases 0.1.0 to 0.3.0, which had no version and named private classes.

`names.py` makes each such name resolve to an inert record. The other modules turn those records
into version 1 of the plain form. They use no live private class, so they need not follow one.
"""
