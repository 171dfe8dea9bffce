from benchmarks import (
    assess_speed,
    calibrating,
    clamps,
    contacts,
    detection,
    early_warnings,
    endurance,
    full_bus,
    jobs,
    latency,
    memory,
    production,
    release,
    service,
    speed,
    start,
    stopping_force,
)
from benchmarks.workload import Workload

work = Workload()
detection.main()
stopping_force.main()
production.main()
jobs.main()
calibrating.main()
early_warnings.main()
contacts.main()
clamps.main()
endurance.main()
speed.main(work)
assess_speed.main(work)
release.main(work)
start.main(work)
memory.main(work)
latency.main(work)
service.main(work)
full_bus.main()
latency.soak(work)
