"""What all ops whose kernels are Composable Kernel's have in common."""
