"""What can go wrong. Each fault draws its own particulars, and most end by themselves."""
