"""Pages and pictures of what a store holds. They are drawn here, and need no script to show."""
