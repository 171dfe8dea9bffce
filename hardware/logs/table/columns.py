"""Which columns hold the time and the joints, by the names that known programs give them."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from torquewatch.config.checks import suggest
from torquewatch.config.tables import LogSettings
from torquewatch.errors import InputError
from torquewatch.hardware.joints import DEGREES, POSITION, QUANTITIES, TORQUE, VELOCITY, Joints
from torquewatch.hardware.logs.names import match_names, mismatch, wanted_names
from torquewatch.signals import KG_PER_UNIT, SIGNAL_NAMES

# By quantity, the most trusted first. Targets and estimates, such as tau_J_d, match none.
STEMS = (
    (
        "actual_q",
        "q",
        "position",
        "pos",
        "joint_position",
        "positions",
        "joint_positions",
        "joint_pos",
        "qpos",
    ),
    (
        "actual_qd",
        "dq",
        "qd",
        "velocity",
        "vel",
        "joint_velocity",
        "velocities",
        "joint_velocities",
        "joint_vel",
        "qvel",
    ),
    (
        "actual_current_as_torque",
        "tau_j",
        "tau",
        "effort",
        "torque",
        "joint_torque",
        "actual_current",
        "efforts",
        "torques",
        "joint_torques",
        "joint_effort",
        "joint_efforts",
    ),
)
TIMES = (
    "t",
    "time",
    "timestamp",
    "stamp",
    "__time",
    "seconds",
    "datetime",
    "date",
    "duration",
    "times",
    "timestamps",
    "time_from_start",
    "time from start",
)
# Seconds and nanoseconds, as ROS 2 and ROS 1 name them.
SPLIT_TIMES = (("sec", "nanosec"), ("secs", "nsecs"))
EPISODE = "episode_index"
SENSOR = ("fx", "fy", "fz", "mx", "my", "mz")
INDEXED = re.compile(r"(?P<front>.*[./])??(?P<stem>[a-z_]+?)[\[_. ]?(?P<index>\d{1,3})\]?")
NAMED = re.compile(
    r"(?P<front>.*/)?(?P<joint>[^/]+)[/._ ](?P<stem>position|pos|velocity|vel|effort|torque)"
)
BARE_JOINT = re.compile(r"(.*joint|j|a|axis)[_ ]?\d+")
WITH_UNIT = re.compile(r"(.+?)(?:\s*[\[(]([^\d\[(][^\[(]*)[\])]|_(s|ms|us|ns|deg|rad))")
ANGLES = {"rad": 1.0, "m": 1.0, "mm": 1e-3} | dict.fromkeys(DEGREES, math.pi / 180)
SI_PER_UNIT = (
    ANGLES,
    {f"{unit}/s": si for unit, si in ANGLES.items()} | {"rpm": math.tau / 60},
    {"nm": 1.0, "n m": 1.0, "n.m": 1.0, "n*m": 1.0, "n": 1.0, "mnm": 1e-3, "a": 1.0, "ma": 1e-3},
)
MAP_THEM = "Or name its columns as log.time, log.position and log.torque in a --config file"
EXPECTED = f"Start it with the header t,q1..qn,dq1..dqn,tau1..taun (dq is optional). {MAP_THEM}"


@dataclass(frozen=True)
class Header:
    """Names in lower case and without their units. Empty for a table that has none."""

    names: list[str]
    units: list[str]

    @classmethod
    def of(cls, cells: Sequence[str], units_below: Sequence[str] = ()) -> "Header":
        names, units = [], []
        for k, cell in enumerate(cells):
            name = _plain(cell)
            match = WITH_UNIT.fullmatch(name)
            below = _plain(units_below[k]).strip("[]()-") if k < len(units_below) else ""
            names.append(match[1] if match else name)
            units.append(match[2] or match[3] if match else below)
        return cls(names, units)

    def unit(self, column: int) -> str:
        return self.units[column] if column < len(self.units) else ""


@dataclass(frozen=True)
class Wanted:
    """`joints` is called only for a table that goes by the joints' names."""

    given: LogSettings
    joints: Callable[[], Joints]
    needs_torque: bool


@dataclass
class Columns:
    """Columns count from 0.

    Attributes:
        groups: by quantity, a column for each joint. That of the velocity may be empty.
        has_clock: without one, `time` is any column, to be overwritten by the row's number.
        episode: the column whose change says that a recording of its own begins.
        nanoseconds: the column that holds the fraction of `time`, if one does.
        signals: the columns of the program's signals, by name.
        labels: what the name columns of a ROS export hold in the rows of this arm.
        sparse: rows without joint values belong to other topics.
    """

    groups: list[list[int]]
    time: int = 0
    has_clock: bool = True
    episode: int | None = None
    nanoseconds: int | None = None
    contact: int | None = None
    wrench: list[int] = field(default_factory=list)
    signals: dict[str, int] = field(default_factory=dict)
    joint_names: list[str] | None = None
    labels: dict[int, str] = field(default_factory=dict)
    sparse: bool = False


def find_columns(header: Header, row: Sequence[str], wanted: Wanted, place: str) -> Columns:
    """`row` is one of data, and the other rows are taken to be like it."""
    given = wanted.given
    if given.torque and not given.position and header.names and wanted.needs_torque:
        columns, front = _recognised(header, row, replace(wanted, needs_torque=False), place)
        columns.groups[TORQUE] = [_column("torque", one, header, len(row)) for one in given.torque]
        if len(given.torque) != (n := len(columns.groups[POSITION])):
            cause = f"it lists {len(given.torque)} columns, and the log has {n} positions"
            raise InputError("log.torque", cause, "Give a column for each joint")
    elif given.position or given.torque:
        columns, front = _mapped(header, len(row), wanted), ""
    elif not header.names:
        raise InputError(place, "it has no header, so its columns are unknown", EXPECTED)
    else:
        columns, front = _recognised(header, row, wanted, place)
    if isinstance(given.time, tuple):
        columns.time, columns.nanoseconds = (
            _column("time", one, header, len(row)) for one in given.time
        )
    elif given.time is not None:
        columns.time = _column("time", given.time, header, len(row))
    elif not _find_time(columns, header, row, front, place):
        if given.rate_hz is None:
            remedy = "Add it; or in a --config file name it as log.time, or give log.rate_hz"
            raise InputError(place, "missing columns: t", remedy)
        columns.time, columns.has_clock = columns.groups[POSITION][0], False
    if EPISODE in header.names and wanted.needs_torque:
        columns.episode = header.names.index(EPISODE)
    if given.contact is not None:
        columns.contact = _column("contact", given.contact, header, len(row))
    elif "contact" in header.names:
        columns.contact = header.names.index("contact")
    if given.wrench or set(SENSOR) <= set(header.names):
        columns.wrench = [
            _column("wrench", one, header, len(row)) for one in given.wrench or SENSOR
        ]
        if len(columns.wrench) != len(SENSOR):
            raise InputError("log.wrench", "it is not six columns", "Give force, then moment")
    for name in SIGNAL_NAMES if wanted.needs_torque else ():
        if (column := _signal_column(name, header, len(row), given, front, place)) is not None:
            columns.signals[name] = column
    return columns


def _signal_column(
    name: str, header: Header, width: int, given: LogSettings, front: str, place: str
) -> int | None:
    if not isinstance(named := getattr(given, name), bool):
        return _column(name, named, header, width)
    # A bare "payload" is not taken, because a UR's includes the tool.
    found = [
        column
        for column, own in enumerate(header.names)
        if (plain := re.sub("[ -]", "_", own.removeprefix(front))) == name
        or (name == "payload_kg" and plain == "payload" and header.unit(column) in ("kg", "g"))
    ]
    if named and len(found) > 1:
        raise InputError(place, f"column {name} appears twice", "Remove or rename one")
    return found[0] if named and found else None


def kg_per_unit(columns: Columns, header: Header, place: str) -> float:
    unit = header.unit(columns.signals["payload_kg"]) if "payload_kg" in columns.signals else ""
    if unit not in KG_PER_UNIT:
        raise InputError(place, f"its payload is in {unit!r}", "Give it in kg or g")
    return KG_PER_UNIT[unit]


def si_factors(columns: Columns, header: Header, given: LogSettings, place: str) -> list[float]:
    factors = []
    for quantity, group in enumerate(columns.groups):
        for column in group:
            unit = header.unit(column)
            if quantity != TORQUE and given.angle_unit:
                unit = given.angle_unit + "/s" * (quantity == VELOCITY)
            if unit and unit not in SI_PER_UNIT[quantity]:
                raise InputError(
                    place,
                    f"{header.names[column]} is in {unit!r}",
                    f"Use one of {', '.join(filter(str.isascii, SI_PER_UNIT[quantity]))}; or take "
                    f"the unit out of the header and set joints.NAME.{QUANTITIES[quantity]}_gain",
                )
            factors.append(SI_PER_UNIT[quantity].get(unit, 1.0))
    return factors


def holds_currents(columns: Columns, header: Header) -> bool:
    if not columns.groups[TORQUE]:
        return False
    first = columns.groups[TORQUE][0]
    named = header.names and re.fullmatch(r"actual_current_?\d+", header.names[first])
    return bool(named or header.unit(first) in ("a", "ma"))


def _plain(cell: str) -> str:
    text = unicodedata.normalize("NFKC", cell).replace("\u03bc", "u").replace("\ufffds", "us")
    return text.strip("\ufeff\u200b #%*:'\"").lower()


def _column(key: str, name: int | str, header: Header, width: int) -> int:
    if isinstance(name, int):
        if not 1 <= name <= width:
            cause = f"the log has no column {name}"
            raise InputError(f"log.{key}", cause, f"Give a number from 1 to {width}")
        return name - 1
    (plain,) = Header.of([name]).names
    if (count := header.names.count(plain)) != 1:
        remedy = suggest(plain, header.names) if header.names and not count else "Give its number"
        raise InputError(f"log.{key}", f"the log has {count or 'no'} columns {name!r}", remedy)
    return header.names.index(plain)


def _mapped(header: Header, width: int, wanted: Wanted) -> Columns:
    given = wanted.given
    groups = [[_column(k, one, header, width) for one in getattr(given, k)] for k in QUANTITIES]
    n = len(groups[POSITION])
    if (
        (wanted.needs_torque and len(groups[TORQUE]) != n)
        or not n
        or len(groups[VELOCITY]) not in (0, n)
    ):
        cause = "position, velocity and torque list different numbers of columns"
        raise InputError("log", cause, "Give each a column per joint; velocity may be left out")
    return Columns([*groups[:TORQUE], groups[TORQUE] * wanted.needs_torque])


def _recognised(
    header: Header, row: Sequence[str], wanted: Wanted, place: str
) -> tuple[Columns, str]:
    """Return the columns, and what their names start with, such as a topic."""
    # By that start, then by stem, then by the joint's number or name.
    found: dict[str, dict[str, dict[int | str, list[int]]]] = {}
    for column, name in enumerate(header.names):
        if match := NAMED.fullmatch(name) or INDEXED.fullmatch(name):
            joint = match["joint"] if match.re is NAMED else int(match["index"])
            by_stem = found.setdefault(match["front"] or "", {})
            by_stem.setdefault(match["stem"], {}).setdefault(joint, []).append(column)
    if not any(
        len(by_stem.get(stem, ())) > 1 for by_stem in found.values() for stem in STEMS[POSITION]
    ):
        _take_bare_names(found, header, wanted, place)
    front = _choose_front(found, wanted, header, place)
    stems = _stems(found[front])
    stems[TORQUE] = stems[TORQUE] if wanted.needs_torque else None
    _count_alike([found[front][stem] for stem in stems if stem])
    keys = _joint_keys([found[front][stem] for stem in stems if stem])
    columns = Columns([], sparse=header.names[0] == "__time")
    if isinstance(keys[0], str):
        keys = list(_matched(columns, list(map(str, keys)), wanted.joints(), place))
    elif named := found[front].get("name"):
        cells = {row[column]: (key, column) for key, (column, *_) in named.items()}
        chosen = _matched(columns, list(cells), wanted.joints(), place)
        keys, columns.labels = [cells[n][0] for n in chosen], {cells[n][1]: n for n in chosen}
    for stem in stems:
        by_joint = found[front][stem] if stem else {}
        if stem and (missing := [f"{stem}{key}" for key in keys if key not in by_joint]):
            raise InputError(place, f"missing columns: {', '.join(missing[:24])}", EXPECTED)
        if twice := [key for key in keys if len(by_joint.get(key, ())) > 1]:
            raise InputError(
                place, f"column {stem}{twice[0]} appears twice", "Remove or rename one"
            )
        columns.groups.append([by_joint[key][0] for key in keys if stem])
    return columns, front


def _stems(by_stem: dict[str, dict[int | str, list[int]]]) -> list[str | None]:
    """Return each quantity's stem. Beside numbered columns, one such as tcp_vel is no joint's."""
    numbered = {stem for stem, keys in by_stem.items() if any(isinstance(k, int) for k in keys)}
    usable = numbered if numbered.intersection(STEMS[POSITION]) else by_stem.keys()
    return [next((stem for stem in known if stem in usable), None) for known in STEMS]


def _take_bare_names(
    found: dict[str, dict[str, dict[int | str, list[int]]]],
    header: Header,
    wanted: Wanted,
    place: str,
) -> None:
    """Planners title each position with its joint's name alone."""
    joints, names = wanted.joints(), [name.replace(" ", "_") for name in header.names]
    matched = match_names(names, joints) or []
    endings = tuple(name.lower() for name in wanted_names(joints))
    # By their numbers alone, tau1..tau6 would match as well.
    if matched and all(name.endswith(endings) or BARE_JOINT.fullmatch(name) for name in matched):
        found.setdefault("", {})["position"] = {
            name: [k for k, own in enumerate(names) if own == name] for name in matched
        }
    elif 0 < len(missing := [name for name in endings if name not in names]) < len(endings):
        raise InputError(place, f"missing columns: {', '.join(missing)}", "Give every joint one")


def _choose_front(
    found: dict[str, dict[str, dict[int | str, list[int]]]],
    wanted: Wanted,
    header: Header,
    place: str,
) -> str:
    def having(quantity: int) -> list[str]:
        return [front for front, by_stem in found.items() if _stems(by_stem)[quantity]]

    whole = [
        front for front in having(POSITION) if front in having(TORQUE) or not wanted.needs_torque
    ]
    topic = wanted.given.topic
    if not whole:
        sample = ", ".join(name[-40:] for name in header.names[:5])
        if having(TORQUE):
            raise InputError(place, "it has no columns of joint positions", EXPECTED)
        if having(POSITION) or any(name.startswith(("/", "field.")) for name in header.names):
            cause = "it holds no measured torque or current: no tau, effort or torque columns"
            raise InputError(place, cause, f"Export a topic that has them. {MAP_THEM}")
        raise InputError(place, f"no joint column is known among {sample!r}", EXPECTED)
    if topic and (chosen := [one for one in whole if one.strip("/") == topic.lower().strip("/")]):
        return chosen[0]
    if len(whole) > 1:
        cause = f"it has several sets of joints: {', '.join(one.rstrip('/') for one in whole)}"
        raise InputError(place, cause, "Name the measured one as log.topic")
    return whole[0]


def _count_alike(groups: Sequence[dict[int | str, list[int]]]) -> None:
    """Where some count from 0 and others from 1, as in q0..q5 and tau1..tau6, count from 1."""
    n = len(groups[0])
    from_zero = [group for group in groups if group.keys() == set(range(n))]
    from_one = [group for group in groups if group.keys() == set(range(1, n + 1))]
    if from_one and len(from_zero) + len(from_one) == len(groups):
        for group in from_zero:
            for k in reversed(range(n)):
                group[k + 1] = group.pop(k)


def _joint_keys(groups: Sequence[dict[int | str, list[int]]]) -> list[int | str]:
    keys = [key for group in groups for key in group]
    if numbers := [key for key in keys if isinstance(key, int)]:
        return list(range(min(*numbers, 1), max(numbers) + 1))
    return list(dict.fromkeys(keys))


def _matched(columns: Columns, names: list[str], joints: Joints, place: str) -> list[str]:
    if (matched := match_names(names, joints)) is None:
        raise InputError(place, *mismatch(names, joints))
    same = [name.lower() for name in matched] == [name.lower() for name in joints.names]
    columns.joint_names = None if same else matched
    return matched


def _find_time(
    columns: Columns, header: Header, row: Sequence[str], front: str, place: str
) -> bool:
    """A message's own stamp comes first, since the recorder's time has the network's jitter."""
    names = header.names
    stamps = [(f"{front}header.stamp", ""), (f"{front}header/stamp", "")]
    starts = [f"{front}header/stamp/", f"{front}header.stamp."]
    starts += [name + mark for name in ("stamp", "time_from_start") for mark in "._"]
    stamps += [(start + whole, start + part) for start in starts for whole, part in SPLIT_TIMES]
    name = next((name for name in (*TIMES, *(front + t for t in TIMES)) if name in names), None)
    for whole, part in [*stamps, *SPLIT_TIMES * (name is None)]:
        if whole in names and (name is None or row[names.index(whole)].strip("0.,")):
            columns.time = names.index(whole)
            columns.nanoseconds = names.index(part) if part and part in names else None
            return True
    if name is None:
        return False
    if names.count(name) > 1:
        raise InputError(place, f"column {name} appears twice", "Remove or rename one")
    columns.time = names.index(name)
    return True
