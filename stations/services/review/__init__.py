"""Reviewers' decisions on episodes and time ranges, their previews, and undoing them."""
