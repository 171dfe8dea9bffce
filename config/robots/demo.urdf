<?xml version="1.0"?>
<!-- A made-up arm of 7 joints, about the size of a small cobot. The demo simulates it. -->
<robot name="demo">
  <link name="base"/>

  <joint name="shoulder_turn" type="revolute">
    <parent link="base"/> <child link="turret"/>
    <origin xyz="0 0 0.16"/> <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="90" velocity="2.5"/>
  </joint>
  <link name="turret">
    <inertial>
      <origin xyz="0 0 0.10"/> <mass value="3.6"/>
      <inertia ixx="0.02" iyy="0.02" izz="0.01" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="shoulder_lift" type="revolute">
    <parent link="turret"/> <child link="shoulder"/>
    <origin xyz="0 0 0.17"/> <axis xyz="0 1 0"/>
    <limit lower="-2.0" upper="2.0" effort="90" velocity="2.5"/>
  </joint>
  <link name="shoulder">
    <inertial>
      <origin xyz="0 0 0.07"/> <mass value="3.2"/>
      <inertia ixx="0.02" iyy="0.02" izz="0.008" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="upper_arm_roll" type="revolute">
    <parent link="shoulder"/> <child link="upper_arm"/>
    <origin xyz="0 0 0.18"/> <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="60" velocity="2.5"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0 0 0.12"/> <mass value="2.6"/>
      <inertia ixx="0.018" iyy="0.018" izz="0.005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/> <child link="elbow_housing"/>
    <origin xyz="0 0 0.20"/> <axis xyz="0 1 0"/>
    <limit lower="-2.4" upper="2.4" effort="60" velocity="2.5"/>
  </joint>
  <link name="elbow_housing">
    <inertial>
      <origin xyz="0 0 0.06"/> <mass value="2.2"/>
      <inertia ixx="0.012" iyy="0.012" izz="0.004" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="forearm_roll" type="revolute">
    <parent link="elbow_housing"/> <child link="forearm"/>
    <origin xyz="0 0 0.16"/> <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="25" velocity="2.5"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="0 0 0.11"/> <mass value="1.6"/>
      <inertia ixx="0.01" iyy="0.01" izz="0.002" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="wrist_bend" type="revolute">
    <parent link="forearm"/> <child link="wrist"/>
    <origin xyz="0 0 0.19"/> <axis xyz="0 1 0"/>
    <limit lower="-2.1" upper="2.1" effort="25" velocity="2.5"/>
  </joint>
  <link name="wrist">
    <inertial>
      <origin xyz="0 0 0.03"/> <mass value="1.1"/>
      <inertia ixx="0.002" iyy="0.002" izz="0.001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="flange_turn" type="revolute">
    <parent link="wrist"/> <child link="hand"/>
    <origin xyz="0 0 0.08"/> <axis xyz="0 0 1"/>
    <limit lower="-3.0" upper="3.0" effort="25" velocity="2.5"/>
  </joint>
  <link name="hand">
    <inertial>
      <origin xyz="0 0 0.04"/> <mass value="0.6"/>
      <inertia ixx="0.001" iyy="0.001" izz="0.001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="tool_mount" type="fixed">
    <parent link="hand"/> <child link="tool"/>
    <origin xyz="0 0 0.10"/>
  </joint>
  <link name="tool"/>
</robot>
