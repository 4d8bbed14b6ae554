"""What travels over HTTP, whoever recorded it: routes, bodies, and Bedrock's own schema."""
