"""What any op whose kernel is written in Triton can share."""
