"""From a config to a table of runs, and the folder that holds them.

A config is read (`reading`), checked (`config`, `options`) and turned into a `plan` of `groups`
over `samples`, cut into chunks by `layout`. `execute` gives each chunk to the `engine` and builds
the `result`, which a `folder` keeps.
"""
