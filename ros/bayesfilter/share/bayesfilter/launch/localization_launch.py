"""Nav2's map server, this package's `amcl`, and the lifecycle manager that starts both."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node
from launch_ros.descriptions import ParameterFile
from nav2_common.launch import RewrittenYaml

ARGUMENTS = [
    DeclareLaunchArgument("params_file", description="Your Nav2 parameters"),
    DeclareLaunchArgument("map", default_value="", description="A map's YAML, if not set there"),
    DeclareLaunchArgument("namespace", default_value=""),
    DeclareLaunchArgument("use_sim_time", default_value="", description="If not set there"),
    DeclareLaunchArgument("autostart", default_value="true"),
]


def generate_launch_description():
    return LaunchDescription([*ARGUMENTS, OpaqueFunction(function=nodes)])


def is_true(text):
    return text.lower() in ("true", "1")


def nodes(context):
    given = context.launch_configurations
    # A launch file that includes this one may push a namespace, pass it, or do both as Nav2's does.
    namespace = (given["namespace"] or given.get("ros_namespace", "")).strip("/")
    nested = RewrittenYaml(source_file=given["params_file"], root_key=namespace, param_rewrites={})
    shared = [ParameterFile(nested, allow_substs=True)]
    if given["use_sim_time"]:
        shared.append({"use_sim_time": is_true(given["use_sim_time"])})
    map_file = [{"yaml_filename": given["map"]}] if given["map"] else []
    manager = {
        "autostart": is_true(given["autostart"]),
        "node_names": ["map_server", "amcl"],
    }

    def node(package, executable, name, *parameters):
        return Node(
            package=package,
            executable=executable,
            name=name,
            namespace=f"/{namespace}",
            parameters=[*shared, *parameters],
            remappings=[("/tf", "tf"), ("/tf_static", "tf_static")],
            output="screen",
        )

    return [
        node("nav2_map_server", "map_server", "map_server", *map_file),
        node("bayesfilter", "amcl", "amcl"),
        # RViz's Nav2 panel looks for this name.
        node(
            "nav2_lifecycle_manager", "lifecycle_manager", "lifecycle_manager_localization", manager
        ),
    ]
