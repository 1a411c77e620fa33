"""An SDL game that caps its own rate: `FPS stalls MS,..` or `FPS capped SECONDS`.

sessions.sh explains the log.
"""

import hashlib
import math
import sys
import time

import pygame

LEAD_IN_S = 5
RECOVERY_S = 0.6


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def spin(seconds: float) -> None:
    end = time.monotonic() + seconds
    # Compiled code costs the emulator far less than the interpreter does.
    while time.monotonic() < end:
        hashlib.md5(bytes(1 << 16))


def main(fps: int, act: str, numbers: list[int]) -> None:
    pygame.display.init()
    screen = pygame.display.set_mode((48, 48), pygame.NOFRAME)
    clock = pygame.time.Clock()

    def play(seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            pygame.event.pump()
            screen.fill((now_ms() % 256, 90, 160))
            pygame.display.flip()
            clock.tick(fps)

    play(1)
    stalls_s = [length / 1000 for length in numbers] if act == "stalls" else []
    total_s = sum(length + RECOVERY_S for length in stalls_s) or numbers[0]
    print("lab: act", act, math.ceil(LEAD_IN_S + total_s))
    begun = now_ms()
    play(LEAD_IN_S if stalls_s else LEAD_IN_S + total_s)
    for turn, length in enumerate(stalls_s):
        kind, stall = ("timer", time.sleep) if turn % 2 == 0 else ("cpu", spin)
        start = now_ms()
        stall(length)
        print(f"lab: {kind} {start} {now_ms()}")
        play(RECOVERY_S)
    print(f"lab: wanted {begun} {now_ms()}")
    print("lab: done", act)
    play(math.inf)


main(int(sys.argv[1]), sys.argv[2], [int(word) for word in sys.argv[3].split(",")])
