"""Customers who queue at one desk, simulated by SimPy. Each run draws its own random numbers."""

import random
from collections.abc import Generator

import simpy

CUSTOMERS = 300


def mean_stay(load: float, service: float) -> float:
    """The mean time from a customer's arrival to the end of their turn, in minutes.

    Args:
        load: The share of the time for which the desk is busy, in the long run.
        service: The mean length of a turn. Turns, and the gaps between arrivals, are exponential.
    """
    world = simpy.Environment()
    desk = simpy.Resource(world, capacity=1)
    stays = []

    def visit(arrives_at: float) -> Generator:
        yield world.timeout(arrives_at)
        with desk.request() as request:
            yield request
            yield world.timeout(random.expovariate(1 / service))
        stays.append(world.now - arrives_at)

    arrives_at = 0.0
    for _ in range(CUSTOMERS):
        arrives_at += random.expovariate(load / service)
        world.process(visit(arrives_at))
    world.run()
    return sum(stays) / CUSTOMERS
