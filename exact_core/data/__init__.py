"""Reading data, and the pack that workers read. `pipeline` is the place to start."""
