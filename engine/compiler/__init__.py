"""Finding AITER, CK and a compiler, and building a kernel's source into a library that a device can load."""
