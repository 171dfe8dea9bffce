"""What the watcher keeps of a change, and what it tells of a stop. No process is started."""

import shutil
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from tests.monitor.permit.cell import Cell, watching
from torquewatch import load_calibration, replay, settings_from
from torquewatch.api.http.taught import places_of
from torquewatch.api.preview.questions import Conditions, Replay, Teach
from torquewatch.api.store.events import StoredEvent
from torquewatch.config.adjustments import carried_over, load_adjustments
from torquewatch.config.calibration_packing import packed, unpack_calibration
from torquewatch.config.calibration_taught import taught_of
from torquewatch.config.calibration_work import Region, Taught
from torquewatch.link import Request, StopCause
from torquewatch.monitor.permit.causes import BY_NAME
from torquewatch.records import Bounds, Event, JointThresholds, Notice, NoticeKind, ThresholdSet
from torquewatch.watcher.commands import CommandHandler
from torquewatch.watcher.gravest import gravest, is_only_the_load
from torquewatch.whatif import answer

RELEASED = sorted(Path(__file__).parents[1].glob("released/*/state/adjustments.json"))


def event_of(cause, number=1):
    return Event(number, BY_NAME[cause].kind, cause, 10.0, *[None] * 7, "")


def causes_of(text):
    """A cause with a + lasts, and one with a - has cleared."""
    return [
        StopCause(event_of(word.rstrip("+-"), number), {"+": True, "-": False}.get(word[-1]), "")
        for number, word in enumerate(text.split(), 1)
    ]


def restarted(adjustments, **settings):
    cell = Cell(**settings)
    commands = CommandHandler(cell.watcher, adjustments, "run", cell.commands.calibrations)
    return cell.monitor.thresholds, commands.adjustments


def test_only_what_was_changed_outlasts_a_change_of_the_settings(tmp_path):
    cell = Cell(detection={"threshold_scale": 2}, limits={"peak_nm": {"pivot": 50}})
    edited = Notice(NoticeKind.THRESHOLDS, thresholds=replace(cell.monitor.thresholds, force_n=60))
    assert cell.commands.obey(Request("", edited, "a test")).refusal is None
    cell.commands.adjustments.save(tmp_path)

    thresholds, stored = restarted(load_adjustments(tmp_path, ""))
    assert thresholds == ThresholdSet({"pivot": JointThresholds(1, 100, None)}, 60)
    thresholds, _ = restarted(stored, detection={"threshold_scale": 1.5})
    assert thresholds == ThresholdSet({"pivot": JointThresholds(1.5, 100, None)}, 60)


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.parts[-3])
def test_a_released_file_does_not_say_what_was_changed_so_all_of_it_is_kept(path, tmp_path):
    shutil.copy(path, tmp_path)
    stored = load_adjustments(tmp_path, "60c2cb385344296b")
    configured = ThresholdSet(dict.fromkeys(stored.thresholds.joints, JointThresholds(1, 9, 9)))
    assert carried_over(stored.thresholds, stored.thresholds_basis, configured) == stored.thresholds


def test_another_calibration_brings_its_own_limits_where_none_was_changed(monitor, calibration):
    monitor.set_thresholds(force_n=60)
    other = msgspec.structs.replace(calibration, peak_nm={"elbow": 95.0})
    assert monitor.thresholds.joints["elbow"].peak_nm == 60
    assert monitor.apply(Notice(NoticeKind.CALIBRATION, packed(other))) is None
    assert (monitor.thresholds.joints["elbow"].peak_nm, monitor.thresholds.force_n) == (95, 60)


@pytest.mark.parametrize(("scale", "is_later"), [(2, False), (10, True)])
def test_previews_and_teaching_use_the_thresholds_and_settings_in_force(scale, is_later):
    """The box was recorded at a scale of 2, under settings that allow no more than 3."""
    release = Path(__file__).parents[1] / "released/0.1.0"
    box = str(max(release.glob("state/recordings/*.mcap")))
    (stop, *_) = (one for one in replay(box, "demo").events if one.cause == "collision")
    joints = load_adjustments(release / "state", "60c2cb385344296b").thresholds.joints
    conditions = Conditions(
        settings_from({"detection": {"max_threshold_scale": 10}}),
        packed(load_calibration(release / "arm.json")),
        Bounds({}, {}),
        ThresholdSet({name: replace(one, scale=scale) for name, one in joints.items()}),
    )
    replayed, taught = answer(Replay(box, conditions)), answer(Teach(box, conditions, stop.start_s))
    place = taught_of(unpack_calibration(taught.calibration))[0]
    assert (replayed.stops[0].start_s > stop.start_s + 0.005) == is_later
    assert place.t_s == pytest.approx(replayed.stops[0].start_s, abs=0.002)
    assert place.recording == Path(box).name


@pytest.mark.parametrize(
    ("causes", "leading"),
    [
        ("manual_stop collision-", "collision"),
        ("manual_stop peak_torque-", "peak_torque"),
        ("restart gap-", "gap"),
        ("test_stop force_limit- gap+", "force_limit"),
        ("gap- drive+ source-", "drive"),
        ("contact- collision-", "collision"),
        ("collision+ payload+", "payload"),
        ("collision- payload-", "collision"),
        ("collision- part_lost", "part_lost"),
        ("empty_pick collision-", "collision"),
        ("manual_stop", "manual_stop"),
    ],
)
def test_the_gravest_cause_leads(causes, leading):
    assert gravest(causes_of(causes)).event.cause == leading


def test_a_hit_after_an_adoption_leaves_more_to_do_than_a_reset():
    assert is_only_the_load(causes_of("collision- payload- manual_stop"))
    assert not is_only_the_load(causes_of("payload- collision-"))
    assert not is_only_the_load(causes_of("gap+ payload-"))


def test_a_refused_recovery_has_no_ending_and_one_that_is_ended_has_its_reason():
    cell = watching()
    endings = cell.commands.endings

    def ending_after(kind, seconds=0.0):
        refusal = cell.tell(kind, seconds)
        endings.take()
        return bool(refusal), endings.recovery_ending

    cell.tell("manual_stop")
    assert ending_after("recover", 0) == (False, None)
    assert ending_after("recover", 5) == (False, None)
    assert ending_after("recover", 0) == (False, "on_request")
    assert ending_after("recover", 5) == (False, None)
    assert ending_after("manual_stop") == (False, "interrupted")
    cell.sending = False
    cell.run(1)
    assert ending_after("recover", 5) == (True, None)


def test_a_taught_place_is_known_by_its_stop_and_by_where_it_lies():
    def place(number, recording, t_s, q):
        region = Region(centre=[q], reach=[0.1], tip_m=(0, 0, 0))
        force = {"heading": [1], "torques": [[1]], "low": [0], "high": [1], "force_n": 9}
        return Taught(number=number, recording=recording, t_s=t_s, region=region, **force)

    stop = StoredEvent(1, "abcdef12", 0, replace(event_of("collision"), q=[1.0]), None, None, "")
    taught = [
        place(1, "/state/recordings/1Z-abcdef-1.mcap", 10.01, 2),
        place(2, "1Z-fedcba-1.mcap", 10, 2),
        place(3, "1Z-abcdef-2.mcap", 30, 1.05),
        place(4, "event-1.mcap", 10, 1),
        place(5, "event-1.mcap", 10, 1.5),
    ]
    found = {one.number: one.is_its_own for one in places_of(stop, taught)}
    assert found == {1: True, 3: False, 4: True, 5: True}
