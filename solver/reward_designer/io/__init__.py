"""Reading: `files` opens containers, and `inputs` validates what they and requests hold."""
