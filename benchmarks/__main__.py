from benchmarks import detection, memory, speed
from benchmarks.workload import Workload

work = Workload()
detection.main()
speed.main(work)
memory.main(work)
