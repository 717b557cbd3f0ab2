<?xml version="1.0"?>
<package format="3">
  <name>PACKAGE</name>
  <version>0.0.0</version>
  <description>The interfaces of PACKAGE that the node uses, for tests.</description>
  <maintainer email="nobody@example.invalid">bayesfilter</maintainer>
  <license>Unspecified</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
