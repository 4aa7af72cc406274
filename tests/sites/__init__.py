"""Backups, restores and a standby site."""
