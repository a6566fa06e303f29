"""The window of `render_mode="human"`."""

import importlib.util
from typing import Any

from covey.core.jit import Array

FRAMES_A_SECOND = 4


class Window:
    """It opens with the first frame. A copy of it is a window of its own."""

    def __init__(self, title: str) -> None:
        if importlib.util.find_spec("pygame") is None:
            raise ValueError(
                "render_mode='human' needs pygame; pip install pygame-ce, or use 'rgb_array'"
            )
        self._title = title
        self._clock: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Window, (self._title,)

    def show(self, frame: Array, frames_a_second: float) -> None:
        import pygame

        size = frame.shape[1], frame.shape[0]
        try:
            pygame.display.init()
        except pygame.error as error:
            raise ValueError(
                f"render_mode='human' has no display ({error}); use 'rgb_array'"
            ) from None
        screen = pygame.display.get_surface()
        if screen is None or screen.get_size() != size:
            screen = pygame.display.set_mode(size)
        pygame.display.set_caption(self._title)
        screen.blit(pygame.surfarray.make_surface(frame.swapaxes(0, 1)), (0, 0))
        pygame.event.pump()  # or the system takes the window for hung
        pygame.display.flip()
        self._clock = self._clock or pygame.time.Clock()
        self._clock.tick(frames_a_second)

    def close(self) -> None:
        if self._clock is not None:
            import pygame

            pygame.display.quit()
            self._clock = None
