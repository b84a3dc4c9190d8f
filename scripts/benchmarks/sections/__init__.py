"""The benchmark's sections. Each is a function from `Settings` to a list of `Table`."""
