"""A proxy between an application and its server."""
