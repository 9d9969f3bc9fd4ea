"""What each command prints, and writes with `--markdown`: a module for each kind of result."""
