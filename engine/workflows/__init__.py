"""What the window and the command line both do. Nothing here parses arguments, prints or handles signals."""
