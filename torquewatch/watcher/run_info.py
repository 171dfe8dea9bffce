"""What the service is told when it starts."""

import os

import msgspec

from torquewatch.config.robots import read_urdf
from torquewatch.digests import sha256_of
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.sources import source_setup
from torquewatch.link import Arm, Chain, RunInfo
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.build.library import library_digest
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.events.sentences import profile_allowance
from torquewatch.monitor.stored import LAYOUT
from torquewatch.watcher.calibrations import Calibrations
from torquewatch.watcher.plan import Plan


def chain_of(robot: Robot) -> Chain:
    return Chain(
        links=robot.links,
        placement=robot.placement.tolist(),
        axis=robot.axis.tolist(),
        slides=robot.slides.tolist(),
        tip=robot.tip,
        tip_in_last=robot.tip_in_last.tolist(),
    )


def describe_run(plan: Plan, monitor: Monitor, calibrations: Calibrations) -> RunInfo:
    robot, settings = monitor.model.robot, plan.settings
    setup = source_setup(plan.source, Joints.of(robot.joints, settings.joints), settings)
    deciding = [robot.model_hash, setup, plan.source, [address.url for address in plan.outputs]]
    return RunInfo(
        run=os.urandom(8).hex(),
        state_dir=str(plan.state_dir),
        arm=Arm(
            name=settings.robot.name or robot.name,
            joints=robot.joints,
            units=tuple(map(robot.unit, range(robot.n))),
            chain=chain_of(robot),
            checksum=sha256_of(msgspec.json.encode(deciding)),
        ),
        calibration=calibrations.facts,
        calibrations=calibrations.texts,
        settings=settings,
        profiles={name: profile_allowance(one) for name, one in settings.profiles.items()},
        shadow=not plan.outputs,
        record=plan.record,
        setup={
            **setup,
            "urdf": read_urdf(plan.robot),
            "layout": msgspec.json.encode(LAYOUT).decode(),
            "kernel_digest": library_digest(),
        },
        demo_token=plan.demo_token,
    )
