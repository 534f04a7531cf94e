"""Every kind of statement and branch. Each `value` executes another part of them."""

from __future__ import annotations

import asyncio
import enum
from contextlib import nullcontext, suppress
from functools import cache


class Color(enum.Enum):
    """A docstring stays first."""

    RED = 1


@cache
def run_conditions(value):
    if value == 0:
        pass
    elif value in (
        1,
        2,
    ):
        with nullcontext():
            if value == 1:
                value += 10
    else:

        @cache
        def get_value():
            return value

    if value > 3:
        get_result = run_loops
        get_result(0)


def run_loops(value):
    for index in range(value):
        if index == 1:
            continue
        if index == 2:
            break
    else:
        value += 1
    while value < 3:
        value += 1
    while True:
        if value:
            return


def run_patterns(value):
    match value:
        case 0 | 1:
            pass
        case int() if value == 2:
            return
    match value:
        case 1:
            pass
        case _:
            pass


def run_handlers(value):
    with suppress(TypeError):
        try:
            [1, 2][1 // value + value - 1]
        except ZeroDivisionError:
            pass
        except IndexError:
            raise TypeError from None
        else:
            return
        finally:
            value = 0


async def run_coroutine(value):
    async def iter_indexes():
        for index in range(value):
            yield index

    async for index in iter_indexes():
        if index:
            return


def run_all(value):
    assert __doc__
    assert Color.__doc__ == "A docstring stays first."
    for function in (run_conditions, run_loops, run_patterns, run_handlers):
        function(value)
    asyncio.run(run_coroutine(value))
