"""The values, commands and events that every layer shares, and safe writing of files."""
