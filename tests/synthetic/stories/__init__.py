"""The scripts of the bundled samples. Every company, person and file in them is invented."""
