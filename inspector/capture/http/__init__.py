"""What travels over HTTP, whoever recorded it: routes, encodings, streams and errors."""
