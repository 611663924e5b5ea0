"""What this leader has observed, and how old it is. None of it is stored."""
