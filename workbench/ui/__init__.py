"""The window: widgets and Qt item models. It holds no tuning logic."""
