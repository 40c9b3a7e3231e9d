"""From a config to a table of runs, and the folder that holds them.

A config is read (`reading`), checked (`config`, `options`) and turned into a `plan` of `groups`
over `samples`, cut into chunks by `layout`. `execute` gives the chunks to the `engine`, which
maps their runs over the devices (`grid`), and builds the `result`, which a `folder` keeps.
"""
