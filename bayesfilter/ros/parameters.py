"""`Settings` as ROS parameters. A bad one is logged and refused, where rclpy would raise."""

import logging
from collections.abc import Sequence

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.exceptions import NameValidationException
from rclpy.expand_topic_name import expand_topic_name
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.validate_full_topic_name import validate_full_topic_name

from bayesfilter.ros.settings import PARAMETERS, Settings, is_unused

log = logging.getLogger(__name__)

# rclpy itself reads these.
OF_RCLPY = ("use_sim_time", "start_type_description_service", "qos_overrides.")


def declare(node: Node) -> Settings:
    """The settings of a node that has declared its overrides, with defaults for bad ones."""
    given = node.get_parameters_by_prefix("")
    settings = Settings()
    for name, field in PARAMETERS.items():
        if name in given:
            try:
                settings = changed(settings, [given[name]])
            except ValueError as error:
                # Not a %s template, since repeats of one template are not logged.
                log.error(f"{error}; using {field.default!r}")
            node.undeclare_parameter(name)
        descriptor = ParameterDescriptor(dynamic_typing=True)
        node.declare_parameter(name, getattr(settings, field.name), descriptor, True)
    unused = [name for name in given if name not in PARAMETERS and not name.startswith(OF_RCLPY)]
    if tuning := sorted(filter(is_unused, unused)):
        log.info("These parameters of AMCL's are not needed: %s", ", ".join(tuning))
    if unknown := sorted(set(unused) - set(tuning)):
        log.warning("Ignoring unknown parameters: %s", ", ".join(unknown))
    return settings


def changed(settings: Settings, parameters: Sequence[Parameter]) -> Settings:
    """The settings with these parameters. A bad or unknown one raises ValueError."""
    for parameter in parameters:
        name = parameter.name
        if name in PARAMETERS:
            settings = settings.with_parameter(name, parameter.value)
            if name.endswith("_topic"):
                _check_topic(name, parameter.value)
        elif is_unused(name):
            log.info(f"{name} is not needed, and changes nothing")
        elif not name.startswith(OF_RCLPY):
            raise ValueError(f"there is no parameter {name}")
    return settings


def _check_topic(name: str, topic: str) -> None:
    try:
        validate_full_topic_name(expand_topic_name(topic, "node", "/"))
    except (NameValidationException, ValueError):
        raise ValueError(f"{name} must be a topic's name, but is {topic!r}") from None
