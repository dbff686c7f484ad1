"""Starting workers, and reaching them: here, over ssh, in a container or on Ray."""
