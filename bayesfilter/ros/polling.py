"""Subscriptions that are read without rclpy's executor.

The executor gathers all of a node's entities twice for each message, which costs about as much as
filtering a scan. Here messages stay in the middleware's queue until they are wanted.
"""

import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.context import Context
from rclpy.exceptions import InvalidHandle
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.subscription import Subscription


class _Hidden(ReentrantCallbackGroup):
    """Entities that an executor never waits for."""

    def can_execute(self, entity: Any) -> bool:
        return False


_HIDDEN = _Hidden()


def hide_from_executor(subscription: Subscription) -> Subscription:
    """Keep the executor from waking for a subscription's messages, directly or by its events."""
    for entity in subscription, *subscription.event_handlers:
        entity.callback_group = _HIDDEN
    return subscription


def drain(subscription: Subscription) -> None:
    """Give the subscription's callback each message that has gathered."""
    with subscription.handle:
        for _ in range(subscription.qos_profile.depth):
            taken = subscription.handle.take_message(subscription.msg_type, subscription.raw)
            if taken is None:
                return
            subscription.callback(taken[0])


def wait_for_any(subscriptions: Sequence[Subscription], context: Context, seconds: float) -> None:
    """Return once one of them has a message, or after `seconds`."""
    if not subscriptions:
        time.sleep(seconds)
        return
    # Another thread may have destroyed a subscription since the caller chose it.
    with suppress(InvalidHandle), ExitStack() as in_use:
        wait_set = rclpy_implementation.WaitSet(len(subscriptions), 0, 0, 0, 0, 0, context.handle)
        wait_set.clear_entities()
        for subscription in subscriptions:
            in_use.enter_context(subscription.handle)
            wait_set.add_subscription(subscription.handle)
        wait_set.wait(round(seconds * 1e9))
