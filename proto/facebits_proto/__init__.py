"""The facebits.v1 schema, its generated stubs and the array encoding."""
