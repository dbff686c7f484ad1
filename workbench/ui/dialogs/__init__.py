"""The dialogs. They gather inputs and show outcomes, and see the window only through `Workspace`."""
