"""Play with a move model: the tutor, the UCI engine, and matches against another engine."""
