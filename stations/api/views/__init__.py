"""The view sets. Each queries only what `services.permissions` makes visible to the user."""
