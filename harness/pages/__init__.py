"""Lesson pages and header comments, refreshed from evidence."""
