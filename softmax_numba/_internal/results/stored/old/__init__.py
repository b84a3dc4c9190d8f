"""Opens the pickles that name private modules.

`names.py` makes each such name resolve: to the public function or class that it was, or else to an
inert record. Releases 0.1.0 to 0.3.0 pickled results as such records, with no version, and the
other modules turn them into version 1 of the plain form. They use no live private class, so they
need not follow one.
"""
