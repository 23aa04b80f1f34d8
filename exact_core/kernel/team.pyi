MOST_THREADS: int

class Team:
    def __init__(self, threads: int) -> None: ...
