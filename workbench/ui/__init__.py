"""Widgets and Qt item models. No tuning logic lives here."""
