"""From a kernel's source to a library that a device can load."""
