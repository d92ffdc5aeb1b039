package main

import "runtime"

// mostCores is how many an agent uses at once, unless it is told otherwise. With a processor for each core
// of a large node, Go wakes one thread after another for work that takes microseconds.
const mostCores = 4

// limitCores leaves alone a number that comes from GOMAXPROCS, or from a CPU limit below the node's cores.
func (c command) limitCores() {
	if isUnbounded(c.getenv("GOMAXPROCS"), runtime.GOMAXPROCS(0), runtime.NumCPU()) {
		runtime.GOMAXPROCS(mostCores)
	}
}

func isUnbounded(stated string, processors, cores int) bool {
	return stated == "" && processors == cores && cores > mostCores
}
