"""From a config to a table of runs, and the folder that holds them.

A config is read (`reading`), checked (`config`, in the vocabulary of `axes`) and turned into a
`plan`: groups of runs on samples of `data`. A group is cut into `chunks`, and `run` computes one.
`execute` deals them out to the cores or devices and builds the `result`, which a `folder` keeps.
`custom` finds what users define in their own files.
"""
