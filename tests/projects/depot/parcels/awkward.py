"""Code that is hard to run many times in one process, or to count as coverage.py does."""

import asyncio
import contextlib
import functools
import os
import time
import warnings

NAMES = []
_memo = {}


def _register(name):
    NAMES.append(name.upper())


_register("first")


def remember(name: str) -> int:
    NAMES.append(name)
    return len(NAMES)


def square(number: int) -> int:
    if number not in _memo:
        _memo[number] = number * number
    return _memo[number]


def _double(number):
    return number * 2


@functools.cache
def twice(number: int) -> int:
    return _double(number)


def countdown(start: int):
    while start > 0:
        if start % 2:
            yield start
        start -= 1


def digits(number: int) -> int:
    count = 0
    number = abs(number)
    while number > 0:
        number //= 10
        count += 1
    return count


async def later(value: int) -> int:
    await asyncio.sleep(0)
    return value + 1


def old(value: int) -> int:
    warnings.warn("use later", DeprecationWarning, stacklevel=2)
    print("value", value)
    return value


def sort_in_place(items: list[int], reverse: bool = False) -> None:
    with contextlib.suppress(TypeError):
        items.sort(
            reverse=reverse,
        )


def age(born: int) -> int:
    return int(time.time() // 86400) - born


def erase(path: str) -> bool:
    os.remove(f"{path}-that-no-test-made")
    return True


class Base:
    def __init__(self, size: int) -> None:
        self.size = size


class Child(Base):
    def __init__(self, size: int) -> None:
        super().__init__(size + 1)
        self.__secret = size

    def reveal(self) -> int:
        return self.__secret - 1
