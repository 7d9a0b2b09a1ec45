"""Trials on other machines, through Procrastinate on the store's PostgreSQL."""
