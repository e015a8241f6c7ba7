from semibench.algorithms.flexmatch import FlexMatch


class Mine(FlexMatch):
    class Settings(FlexMatch.Settings):
        own: float = 1.0

    name = "mine"
