"""Parts that every panel uses: idle and background work, settings, the theme, text and small widgets."""
