"""An SDL game with a common flaw: it saves in its frame loop. `orbit.py SECONDS`."""

import math
import os
import random
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pygame


def save(world: bytes) -> None:
    Path("orbit.save").write_bytes(zlib.compress(world))


def main(seconds: float) -> None:
    world = bytes(random.choices(range(32), k=4096)) * 400
    background = ThreadPoolExecutor(1, initializer=os.nice, initargs=(19,))
    pygame.display.init()
    screen = pygame.display.set_mode((96, 96), pygame.NOFRAME)
    clock = pygame.time.Clock()
    frame, end = 0, time.monotonic() + seconds
    while time.monotonic() < end and not pygame.event.peek(pygame.QUIT):
        frame += 1
        screen.fill("navy")
        place = (48 + 32 * math.cos(frame / 20), 48 + 32 * math.sin(frame / 20))
        pygame.draw.circle(screen, "gold", place, 8)
        pygame.display.flip()
        if frame % 60 == 0:
            save(world)
        clock.tick(60)
    background.shutdown()


main(float(sys.argv[1]))
