"""Time left, as legacy logs spell it."""


def eta(steps_left: int, steps_per_second: float) -> str:
    minutes, seconds = divmod(int(steps_left / steps_per_second), 60)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{seconds:02d}"
