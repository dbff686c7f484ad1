"""The dialogs that work on tuned tables. They gather inputs and show outcomes; `engine.tables` decides."""
