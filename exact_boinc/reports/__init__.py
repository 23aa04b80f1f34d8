"""What is shown of a study: its status as text, its page, and the files that it exports."""
