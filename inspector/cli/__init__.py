"""The commands. They parse arguments and print, and decide nothing."""
