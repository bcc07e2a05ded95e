"""The pages under /upload/, on which administrators import files."""
