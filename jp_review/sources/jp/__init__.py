"""JP's storage format: directories, IDs, files, base64 fields and configuration."""
