"""Which instructions compute each float."""
