"""FlyDSL as a back end: what every family of its kernels shares."""
