"""From a config to a table of runs, and the folder that holds them."""
