"""What `changeover plan` finds out, and how it shows it."""
