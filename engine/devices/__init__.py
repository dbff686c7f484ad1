"""What runs a kernel: a GPU through torch, or the emulator."""
