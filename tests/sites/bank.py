"""Money that moves between two queues in transactions. Any one instant has all of it, once."""

import random
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from harness import AmqpError, Client, Received, message

ACCOUNTS = ("checking", "savings")
COINS, COIN_VALUE = 200, 100
TOTAL = COINS * COIN_VALUE
# A teller whose account is empty looks this often whether it should close.
PATIENCE_S = 2.0


def deposit(client: Client) -> None:
    for account in ACCOUNTS:
        client.sender(account).send_all(message(properties={"value": COIN_VALUE}) for _ in range(COINS // 2))


def value_of(coins: list[Received]) -> int:
    return sum(int(coin.message.properties["value"]) for coin in coins)


def withdraw_all(client: Client) -> list[Received]:
    """Waits for as many coins as were deposited, from whichever account and member has them."""
    receivers = [client.receiver(account, credit=COINS) for account in ACCOUNTS]
    coins: list[Received] = []

    def has_all() -> bool:
        for receiver in receivers:
            coins.extend(iter(receiver.poll, None))
        return len(coins) >= COINS

    client.wait(has_all, "every coin")
    for coin in coins:
        coin.accept()
    return coins


class Teller(threading.Thread):
    """While in `with`, takes two coins from one account, and pays their sum into the other, split anew."""

    def __init__(self, connect: Callable[[], Client], account: int) -> None:
        super().__init__()
        self.commits = 0
        self._connect, self._random, self._is_closing = connect, random.Random(account), False
        self._source, self._target = ACCOUNTS[account], ACCOUNTS[1 - account]

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closing = True
        self.join()

    def run(self) -> None:
        while not self._is_closing:
            with suppress(AmqpError, OSError), self._connect() as client:
                self._work(client)

    def _work(self, client: Client) -> None:
        receiver, sender = client.receiver(self._source), client.sender(self._target)
        while not self._is_closing:
            coins, transaction = [receiver.receive(PATIENCE_S) for _ in range(2)], client.transaction()
            for coin in coins:
                coin.accept(transaction)
            share = self._random.randint(0, value_of(coins))
            for value in (share, value_of(coins) - share):
                sender.start(message(properties={"value": value}), transaction)
            transaction.commit()
            self.commits += 1
