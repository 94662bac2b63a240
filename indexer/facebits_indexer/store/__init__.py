"""What a gallery keeps on disk. docs/architecture.md describes the format."""
