"""The command line, its recipes and its loggers."""
