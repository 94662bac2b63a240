"""One module a command. Each imports the heavy parts only when it runs, so help is instant."""
