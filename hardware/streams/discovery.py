"""Where ROS 2 nodes are looked for, by ROS's own variables or the source's URL."""

import os

from cyclonedds import builtin, core, domain

from torquewatch.config.checks import suggest
from torquewatch.errors import InputError
from torquewatch.hardware.address import Address

MAX_DOMAIN = 232
RANGES = ("subnet", "localhost")
LOOPBACK = '<General><Interfaces><NetworkInterface name="lo"/></Interfaces></General>'
# A node that keeps to its machine uses no multicast, so each port that it may have is asked.
LOCAL_PEERS = (
    "<General><AllowMulticast>false</AllowMulticast></General><Discovery>"
    "<ParticipantIndex>auto</ParticipantIndex><MaxAutoParticipantIndex>99</MaxAutoParticipantIndex>"
    '<Peers><Peer address="127.0.0.1"/></Peers></Discovery>'
)
JOINT_STATE = "sensor_msgs::msg::dds_::JointState_"
PUBLISHERS_AT_ONCE, TOPICS_NAMED = 50, 6


class Discovery:
    def __init__(self, address: Address) -> None:
        address.allow("domain", "discovery")
        self.domain, self._is_local = _domain_of(address), _is_local(address)
        # Its settings hold for as long as it is kept.
        self._settings = _on_this_machine(self.domain) if self._is_local else None
        self.participant = domain.DomainParticipant(self.domain)
        self._publishers: builtin.BuiltinDataReader | None = None
        self._topics: set[str] = set()

    def advice(self, wanted: str) -> str:
        """Say, in sentences, where else the topic may be."""
        if self._publishers is None:
            kind = builtin.BuiltinTopicDcpsPublication
            self._publishers = builtin.BuiltinDataReader(self.participant, kind)
        for found in self._publishers.take(PUBLISHERS_AT_ONCE):
            if getattr(found, "type_name", None) == JOINT_STATE:
                self._topics.add(found.topic_name.removeprefix("rt"))
        if wanted in self._topics:
            return "Its publisher has been found, so check that it is active."
        if self._topics:
            named = ", ".join(sorted(self._topics)[:TOPICS_NAMED])[:400]
            return f"Joint states are published on {named}. Name the right topic in the URL."
        if self._is_local:
            return "Only this machine is searched. For another, add ?discovery=subnet to the URL."
        return (
            "No publisher is found. One with ROS_LOCALHOST_ONLY or a discovery range of LOCALHOST "
            "can be read only on its own machine, with ?discovery=localhost in the URL."
        )

    def end_search(self) -> None:
        self._publishers = None


def _on_this_machine(number: int) -> domain.Domain:
    own = os.environ.get("CYCLONEDDS_URI", "")
    try:
        return domain.Domain(number, ",".join(filter(None, [LOOPBACK, LOCAL_PEERS, own])))
    except core.DDSException:
        if not own:
            raise
        # The user's settings may name the loopback interface too, which Cyclone refuses.
        return domain.Domain(number, f"{LOCAL_PEERS},{own}")


def _is_local(address: Address) -> bool:
    if (given := address.options.get("discovery")) is None:
        reach = os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE", "").strip().upper()
        return os.environ.get("ROS_LOCALHOST_ONLY", "").strip() == "1" or reach == "LOCALHOST"
    if given.lower() not in RANGES:
        raise InputError(address.url, f"its discovery is {given!r}", suggest(given, RANGES))
    return given.lower() == "localhost"


def _domain_of(address: Address) -> int:
    if "domain" in address.options:
        return address.integer("domain", None, 0, MAX_DOMAIN)
    text = os.environ.get("ROS_DOMAIN_ID", "").strip() or "0"
    if not (text.isascii() and text.isdigit() and int(text) <= MAX_DOMAIN):
        remedy = f"Give a whole number from 0 to {MAX_DOMAIN}, or add ?domain=N to the URL"
        raise InputError("ROS_DOMAIN_ID", f"it is {text!r}", remedy)
    return int(text)
