"""A ROS 2 node that stands in for Nav2's AMCL.

Only `node`, `sensors`, `polling`, `parameters`, `outputs`, `heartbeat` and `__main__` import ROS.
The rest takes anything with the fields of its messages.
"""
